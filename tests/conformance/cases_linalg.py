"""Products, linear systems and factorisations."""

import math

from harness import case


def scales(draw):
    return {"beta": draw.choice((1, 0, 2)), "alpha": draw.choice((1, -3))}


def maker(draw):
    """Mostly of real operands, and else of integers."""
    return draw.real if draw.flag(0.8) else lambda shape: draw.integers(shape, -5, 5)


@case("matmul of integers")
def _(draw):
    batch, (rows, inner, columns) = draw.shape(0, 2), draw.shape(3, 3)
    dtype = getattr(draw.lib, draw.choice(("int64", "int32", "int16", "int8", "uint8")))
    x = [inner] if draw.flag(0.2) else [*draw.smaller(batch), rows, inner]
    y = [inner] if draw.flag(0.2) else [*draw.smaller(batch), inner, columns]
    return draw.integers(x, -99, 99).to(dtype) @ draw.integers(y, -99, 99).to(dtype)


def added_product(name, batch_rank, columns_rank):
    @case(name)
    def _(draw):
        batch, columns = draw.shape(batch_rank, batch_rank), draw.shape(columns_rank, columns_rank)
        make, rows, inner = maker(draw), draw.size(bool(columns)), draw.size(empty=False)
        x = make(draw.smaller([*batch, rows, *columns]))
        factors = make([*batch, rows, inner]), make([*batch, inner, *columns])
        return draw.call(name, x, *factors, **scales(draw))


added_product("addmm", 0, 1)
added_product("addmv", 0, 0)
added_product("baddbmm", 1, 1)
case("outer")(lambda draw: draw.any([draw.size()]).outer(draw.any([draw.size()])))


@case("kron")
def _(draw):
    x, y = (draw.any([draw.size() for _ in range(draw.randint(0, 3))]) for _ in range(2))
    return x.contiguous().kron(y.contiguous())


@case("cross")
def _(draw):
    shape = [*draw.shape(0, 1), 3, *draw.shape(0, 1)]
    return draw.lib.linalg.cross(draw.real(shape), draw.real(shape), dim=shape.index(3))


@case("tensordot")
def _(draw):
    a, b, c, d = (draw.size(empty=False) for _ in range(4))
    dims = draw.choice((0, 1, ([1, 2], [1, 0]), ([-1], [0])))
    return draw.lib.tensordot(draw.real([a, b, c]), draw.real([c, b, d]), dims)


@case("einsum")
def _(draw):
    sizes, make = {label: draw.size() for label in "abcde"}, maker(draw)
    terms = [
        "".join(draw.choices("abcde", k=draw.randint(0, 3))) for _ in range(draw.randint(1, 3))
    ]
    labels, batch = sorted(set("".join(terms))), draw.shape(0, 1)
    kept = "".join(draw.sample(labels, draw.randint(0, len(labels))))
    operands = [make([*draw.smaller(batch), *map(sizes.get, term)]) for term in terms]
    equation = ",".join("..." + term for term in terms) + draw.choice(("", f"->...{kept}"))
    return draw.lib.einsum(equation, *operands)


@case("bilinear")
def _(draw):
    batch, (outputs, m, n) = draw.shape(0, 2, empty=False), draw.shape(3, 3, empty=False)
    operands = draw.real([*batch, m]), draw.real([*batch, n]), draw.real([outputs, m, n])
    return draw.F.bilinear(*operands, draw.maybe(draw.real, [outputs]))


@case("grouped_mm")
def _(draw):
    ends = sorted(draw.randint(0, 6) for _ in range(2))
    x, weights, bounds = draw.real([6, 4]), draw.real([3, 4, 5]), [0, *ends, 6]
    if draw.lib.__name__ == "ebbgrad":
        return draw.lib.grouped_mm(x, weights, draw.lib.tensor(bounds[1:], dtype=draw.lib.int32))
    # PyTorch's own needs rows that are aligned.
    return draw.lib.cat([x[bounds[k] : bounds[k + 1]] @ weights[k] for k in range(3)])


@case("cdist", kinks=False)
def _(draw):
    batch, width = draw.shape(0, 1, empty=False), draw.size(empty=False)
    x, y = (draw.real([*draw.smaller(batch), draw.choice((1, 4, 30)), width + 2]) for _ in range(2))
    return draw.lib.cdist(x, y, draw.choice((1, 2, 2, 3, math.inf)))


def matrices(draw, square=True, batch=None):
    """Far from singular, and with singular values that lie apart."""
    rows = draw.randint(1, 4)
    columns = rows if square else draw.randint(1, 4)
    batch = [draw.size() for _ in range(draw.randint(0, 2))] if batch is None else batch
    ramp = draw.lib.eye(rows, columns, dtype=draw.dtype) * draw.lib.arange(1, columns + 1)
    return draw.real([*batch, rows, columns], lambda x: x / 12) + ramp * draw.choice((1, -1))


def positive_definite(draw):
    x = matrices(draw)
    return x @ x.mT


def sides(draw, x):
    return draw.real([*x.shape[:-1], draw.size()])


case("inverse")(lambda draw: matrices(draw).inverse())
case("det")(lambda draw: matrices(draw).det())
case("slogdet")(lambda draw: matrices(draw).slogdet())
case("logdet")(lambda draw: positive_definite(draw).logdet())
case("matrix_power")(lambda draw: matrices(draw).matrix_power(draw.randint(-3, 3)))
case("pinv")(lambda draw: draw.lib.linalg.pinv(matrices(draw, square=False)))
case("cholesky")(lambda draw: draw.lib.linalg.cholesky(positive_definite(draw), upper=draw.flag()))


@case("solve")
def _(draw):
    x = matrices(draw)
    return draw.lib.linalg.solve(x, sides(draw, x) if draw.flag() else draw.real([x.size(-1)]))


@case("solve_triangular")
def _(draw):
    x, left = matrices(draw), draw.flag()
    b = sides(draw, x) if left else sides(draw, x).mT
    options = {"upper": draw.flag(), "unitriangular": draw.flag()}
    return draw.lib.linalg.solve_triangular(x, b, left=left, **options)


@case("cholesky_solve")
def _(draw):
    x, upper = matrices(draw), draw.flag()
    return sides(draw, x).cholesky_solve(x.triu() if upper else x.tril(), upper)


# The sign of each vector is open, so these cases give what does not depend on it.
@case("qr")
def _(draw):
    q, r = draw.lib.linalg.qr(matrices(draw, square=False))
    signs = r.detach().diagonal(0, -2, -1).sign()
    return q * signs[..., None, :], r * signs[..., None]


@case("svd")
def _(draw):
    u, s, vh = draw.lib.linalg.svd(matrices(draw, square=False), draw.flag())
    return s, u[..., : s.size(-1)] @ vh[..., : s.size(-1), :], u[..., 0] ** 2


@case("eigh")
def _(draw):
    values, vectors = draw.lib.linalg.eigh(positive_definite(draw), draw.choice("LU"))
    return values, vectors**2


@case("matrix_norm", kinks=False)
def _(draw):
    order = draw.choice(("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf))
    return draw.lib.linalg.matrix_norm(matrices(draw, square=False), order, keepdim=draw.flag())


@case("newton_schulz", kinks=False)
def _(draw):
    """PyTorch has it only inside Muon, in bfloat16. Each step is a polynomial of the singular
    values."""
    x, steps = matrices(draw, square=False, batch=[]), draw.randint(0, 2)
    if draw.lib.__name__ == "ebbgrad":
        return draw.lib.newton_schulz(x, steps)
    u, s, vh = draw.lib.linalg.svd(x / x.norm(), False)
    for _ in range(steps):
        s = 3.4445 * s - 4.775 * s**3 + 2.0315 * s**5
    return u * s @ vh
