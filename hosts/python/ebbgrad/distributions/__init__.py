"""Probability distributions, with PyTorch's classes and module paths."""

from .._paths import add_paths
from . import constraints, kl, transforms, utils
from .continuous import Exponential, Gumbel, Laplace, Normal, Uniform
from .derived import Independent, LogNormal, TransformedDistribution
from .discrete import (
    Bernoulli,
    Categorical,
    NegativeBinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Poisson,
)
from .distribution import Distribution
from .gamma_family import Beta, Dirichlet, Gamma, StudentT
from .kl import kl_divergence, register_kl
from .multivariate_normal import MultivariateNormal
from .relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from .transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    TanhTransform,
    Transform,
    identity_transform,
)
from .wishart import Wishart

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Categorical",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Gumbel",
    "Independent",
    "Laplace",
    "LogNormal",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "Wishart",
    "constraints",
    "identity_transform",
    "kl",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]

_PATHS: dict[str, list[type]] = {
    "bernoulli": [Bernoulli],
    "beta": [Beta],
    "categorical": [Categorical],
    "dirichlet": [Dirichlet],
    "exponential": [Exponential],
    "gamma": [Gamma],
    "gumbel": [Gumbel],
    "independent": [Independent],
    "laplace": [Laplace],
    "log_normal": [LogNormal],
    "negative_binomial": [NegativeBinomial],
    "normal": [Normal],
    "one_hot_categorical": [OneHotCategorical, OneHotCategoricalStraightThrough],
    "poisson": [Poisson],
    "relaxed_bernoulli": [RelaxedBernoulli],
    "relaxed_categorical": [RelaxedOneHotCategorical],
    "studentT": [StudentT],
    "transformed_distribution": [TransformedDistribution],
    "uniform": [Uniform],
}
add_paths(__name__, {path: {x.__name__: x for x in kinds} for path, kinds in _PATHS.items()})
