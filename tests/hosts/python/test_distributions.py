"""Each distribution's formulas agree with its own draws and with one another."""

import importlib
import math
import pickle

import pytest

import ebbgrad as eb
from ebbgrad import distributions as kinds
from ebbgrad.distributions import constraints, kl_divergence, register_kl

DRAWS = 6000


def spread(x):
    return x.diag() + 0.5


def squashed(x):
    maps = [kinds.TanhTransform(1), kinds.AffineTransform(1, -2), kinds.SigmoidTransform()]
    return kinds.TransformedDistribution(kinds.Normal(x / 4, 0.5), maps)


# Each is made from a vector of positive numbers.
MAKERS = {
    "Bernoulli": lambda x: kinds.Bernoulli(logits=x - 1),
    "Beta": lambda x: kinds.Beta(x, 2),
    "Categorical": kinds.Categorical,
    "Dirichlet": kinds.Dirichlet,
    "Exponential": kinds.Exponential,
    "Gamma": lambda x: kinds.Gamma(x, 2),
    "Gumbel": lambda x: kinds.Gumbel(x / 2, x),
    "Independent": lambda x: kinds.Independent(kinds.Normal(x, x), 1),
    "Laplace": lambda x: kinds.Laplace(-x, x),
    "LogNormal": lambda x: kinds.LogNormal(x, x / 5),
    "MultivariateNormal": lambda x: kinds.MultivariateNormal(x, precision_matrix=spread(x)),
    "NegativeBinomial": lambda x: kinds.NegativeBinomial(3 * x, 0.7),
    "Normal": lambda x: kinds.Normal(-x, x),
    "OneHotCategorical": lambda x: kinds.OneHotCategorical(logits=x),
    "Poisson": lambda x: kinds.Poisson(8 * x),
    "StudentT": lambda x: kinds.StudentT(x + 8, x, 2),
    "Uniform": lambda x: kinds.Uniform(-x, 2 * x),
    "Wishart": lambda x: kinds.Wishart(x.sum() + 2, spread(x)),
}
COUNTS = ("NegativeBinomial", "Poisson")
DISCRETE = ("Bernoulli", "Categorical", "OneHotCategorical", *COUNTS)


def positives():
    return eb.tensor([0.7, 2.0], dtype=eb.float64, requires_grad=True)


def has_mean(draws, expected):
    """Within five standard errors."""
    return ((draws.mean(0) - expected).abs() <= 5 * draws.std(0) / len(draws) ** 0.5 + 1e-9).all()


@pytest.mark.parametrize("name", MAKERS)
def test_draws_have_the_moments_and_the_entropy(name):
    x = positives()
    p = pickle.loads(pickle.dumps(MAKERS[name](x.detach())))
    draws = p.sample((DRAWS,))
    assert draws.shape == (DRAWS, *p.batch_shape, *p.event_shape) and p.support.check(draws).all()
    if name != "Categorical":
        assert has_mean(draws, p.mean) and has_mean((draws - p.mean) ** 2, p.variance)
    if name in COUNTS:
        masses = p.log_prob(eb.arange(200)[:, None]).exp()
        assert eb.allclose(masses.sum(0), eb.ones_like(x))
        assert has_mean(p.log_prob(draws).exp(), (masses**2).sum(0))
    else:
        assert has_mean(-p.log_prob(draws), p.entropy())


@pytest.mark.parametrize("name", [x for x in MAKERS if x not in ("NegativeBinomial", "StudentT")])
def test_the_divergence_is_the_mean_log_ratio(name):
    x = positives()
    p, q = MAKERS[name](x), MAKERS[name](x * x + 0.5)
    draws = p.sample((DRAWS,))
    assert has_mean(p.log_prob(draws) - q.log_prob(draws), kl_divergence(p, q))


@pytest.mark.parametrize("name", [x for x in MAKERS if x not in DISCRETE])
def test_rsample_has_the_gradient_of_the_moments(name):
    x = positives()
    p = MAKERS[name](x)
    (expected,) = eb.autograd.grad((p.mean**2 + p.variance).sum(), x)
    estimates = [
        eb.autograd.grad((MAKERS[name](x).rsample((300,)) ** 2).sum() / 300, x)[0]
        for _ in range(20)
    ]
    assert has_mean(eb.stack(estimates), expected) and not p.sample().requires_grad


@pytest.mark.parametrize("name", DISCRETE)
def test_a_discrete_draw_has_no_gradient(name):
    x = positives()
    assert not MAKERS[name](x).sample().requires_grad
    with pytest.raises(NotImplementedError, match=f"{name} has no rsample"):
        MAKERS[name](x).rsample()


@pytest.mark.parametrize(
    "make",
    [
        squashed,
        *map(MAKERS.get, ["Exponential", "Gumbel", "Laplace", "LogNormal", "Normal", "Uniform"]),
    ],
)
def test_the_cdf_inverts_the_quantile_and_integrates_the_density(make):
    x = positives()
    p, levels = make(x), eb.tensor([[0.1], [0.4], [0.95]], dtype=eb.float64).expand(3, 2)
    values = p.icdf(levels).detach().requires_grad_()
    (density,) = eb.autograd.grad(p.cdf(values).sum(), values)
    assert eb.allclose(p.cdf(values), levels) and eb.allclose(p.log_prob(values).exp(), density)
    assert has_mean((p.sample((DRAWS,)) < values[1]).double(), 0.4)


@pytest.mark.parametrize("name", MAKERS)
def test_an_expanded_distribution_draws_apart_and_scores_alike(name):
    x = positives()
    p = MAKERS[name](x)
    wide = p.expand((40, *p.batch_shape))
    draws = wide.sample()
    assert type(wide) is type(p) and len(draws) == 40 and not (draws == draws[0]).all()
    assert eb.allclose(wide.log_prob(draws), p.log_prob(draws))


def test_two_relaxed_classes_are_a_relaxed_bernoulli():
    x = positives()
    pair = kinds.RelaxedOneHotCategorical(0.8, logits=x)
    single = kinds.RelaxedBernoulli(0.8, logits=x[0] - x[1])
    draws = pair.rsample((DRAWS,))
    assert eb.allclose(pair.log_prob(draws), single.log_prob(draws[:, 0]))
    for shares in (draws[:, 0], single.rsample((DRAWS,))):
        assert shares.requires_grad and has_mean((shares > 0.5).double(), single.probs)


def test_extreme_parameters_give_numbers():
    assert has_mean(kinds.Beta(1e-3, 3e-3).sample((DRAWS,)), 0.25)
    assert kinds.Bernoulli(logits=math.inf).log_prob(eb.tensor(1.0)).item() == 0
    logits = eb.tensor([0, 1, -math.inf], requires_grad=True)
    masked, even = kinds.Categorical(logits=logits), kinds.Categorical(eb.ones(3))
    assert kl_divergence(even, masked).item() == math.inf
    (kl_divergence(masked, even) + masked.entropy()).backward()
    assert eb.allclose(logits.grad, eb.zeros(3), atol=1e-6)


@pytest.mark.parametrize(
    ("cause", "call"),
    [
        ("parameter scale", lambda: kinds.Laplace(0, -1)),
        ("parameter low", lambda: kinds.Uniform(2, 1)),
        ("either probs or logits", kinds.Bernoulli),
        ("positive_definite", lambda: kinds.MultivariateNormal(eb.zeros(2), -eb.eye(2))),
        ("exactly one", lambda: kinds.MultivariateNormal(eb.zeros(2))),
        ("boolean", lambda: kinds.Bernoulli(0.5).log_prob(eb.tensor(0.5))),
        ("event_shape", lambda: kinds.Dirichlet(eb.ones(2)).log_prob(eb.ones(1))),
    ],
)
def test_a_wrong_argument_is_named(cause, call):
    with pytest.raises(ValueError, match=cause):
        call()


def test_checks_can_be_turned_off():
    assert kinds.Uniform(0, 1, validate_args=False).log_prob(eb.tensor(2.0)).item() == -math.inf
    assert constraints.real_vector.check(eb.tensor([[0, math.nan], [1, 2]])).tolist() == [0, 1]


def test_the_nearest_registered_formula_is_used():
    class Own(kinds.Normal):
        pass

    assert kl_divergence(Own(0, 1), kinds.Normal(2, 1)).item() == 2
    register_kl(Own, kinds.Normal)(lambda p, q: q.loc * 7)
    assert kl_divergence(Own(0, 1), Own(2, 1)).item() == 14
    with pytest.raises(NotImplementedError, match="Own from Gamma"):
        kl_divergence(Own(0, 1), kinds.Gamma(1, 1))


def test_a_captured_policy_keeps_its_batch_size_open():
    def score(x):
        choice = kinds.Categorical(logits=x).log_prob(x.argmax(-1))
        return kinds.Normal(x, 2).log_prob(x * 2).sum(-1) + choice

    program, x = eb.program.capture(score, eb.randn(2, 3), {0: [0]}), eb.randn(5, 3)
    assert eb.allclose(program(x), score(x))


def test_pytorchs_module_paths_import():
    for path, name in (("normal", "Normal"), ("studentT", "StudentT"), ("kl", "kl_divergence")):
        module = importlib.import_module(f"ebbgrad.distributions.{path}")
        assert getattr(module, name) is getattr(kinds, name)


def test_a_gamma_draw_of_no_concentration_is_the_least_normal_number():
    for count in (1, 100):
        draws = eb.standard_gamma(eb.zeros(count))
        assert draws.tolist() == [eb.finfo(eb.float32).tiny] * count
