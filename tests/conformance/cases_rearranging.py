"""Strided views, joining and repeating, and writing by index."""

from harness import case


@case("as_strided")
def _(draw):
    sizes = [draw.randint(1, 3) for _ in range(draw.randint(0, 3))]
    strides = [draw.randint(0, 4) for _ in sizes]
    return (draw.real([30]).contiguous() * 1).as_strided(sizes, strides, draw.randint(0, 4))


@case("unfold")
def _(draw):
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    return draw.any(shape).unfold(dim, draw.randint(0, shape[dim]), draw.randint(1, 3))


@case("diagonal")
def _(draw):
    shape = draw.shape(2)
    return draw.any(shape).diagonal(draw.randint(-3, 3), *draw.sample(range(len(shape)), 2))


@case("diag_embed")
def _(draw):
    shape = draw.shape(1, 3)
    return draw.any(shape).diag_embed(draw.randint(-2, 2), *draw.sample(range(len(shape) + 1), 2))


case("diag")(lambda draw: draw.any(draw.shape(1, 2)).diag(draw.randint(-2, 2)))
case("trace")(lambda draw: draw.any(draw.shape(2, 2)).trace())


@case("block_diag")
def _(draw):
    """After an empty vector, PyTorch takes the gradients from the wrong rows."""
    return draw.lib.block_diag(
        *(draw.any(draw.shape(0, 2, False)) for _ in range(draw.randint(1, 3)))
    )


def stacking(name, dim):
    @case(name)
    def _(draw):
        shape = draw.shape(0, 3)
        other = [size + (axis == dim and len(shape) > 1) for axis, size in enumerate(shape)]
        return getattr(draw.lib, name)([draw.any(shape), draw.any(other)])


stacking("hstack", 1)
stacking("vstack", 0)


@case("movedim")
def _(draw):
    shape = draw.shape(1)
    source = draw.dims(len(shape))
    return draw.any(shape).movedim(source, draw.sample(range(len(shape)), len(source)))


@case("roll")
def _(draw):
    shape = draw.shape(1)
    x, dims = draw.any(shape), draw.dims(len(shape))
    return x.roll([draw.randint(-9, 9) for _ in dims], dims), x.roll(draw.randint(-9, 9))


@case("rot90")
def _(draw):
    shape = draw.shape(2)
    return draw.any(shape).rot90(draw.randint(-5, 5), draw.sample(range(len(shape)), 2))


@case("repeat_interleave")
def _(draw):
    shape = draw.shape(1)
    return draw.any(shape).repeat_interleave(draw.randint(0, 3), draw.maybe(draw.dim, len(shape)))


@case("repeat_each")
def _(draw):
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    return draw.any(shape).repeat_interleave(draw.integers([shape[dim]], 0, 3), dim)


def resized(shape, dim, size):
    shape = list(shape)
    shape[dim] = size
    return shape


def by_index(name):
    @case(name)
    def _(draw):
        shape = draw.shape(1, empty=False)
        dim = draw.dim(len(shape))
        places = draw.sample(range(shape[dim]), draw.randint(0, shape[dim]))
        if name != "index_copy":  # for which the winner among repeats is open
            places += places[: draw.randint(0, 1) * (name == "index_add")]
        index, x = draw.lib.tensor(places, dtype=draw.lib.int64), draw.real(shape)
        if name == "index_fill":
            return draw.call(name, x, dim, index, draw.real([]) if draw.flag() else 1.5)
        named = {"alpha": draw.choice((1, -2))} if name == "index_add" else {}
        return draw.call(name, x, dim, index, draw.real(resized(shape, dim, len(places))), **named)


for name in ("index_add", "index_copy", "index_fill"):
    by_index(name)


@case("masked_scatter")
def _(draw):
    shape = draw.shape(empty=False)
    x = draw.real(shape)
    return draw.call("masked_scatter", x, draw.mask(draw.smaller(shape)), draw.real([2, *shape]))


@case("scatter_reduce")
def _(draw):
    shape = draw.shape(1, 3, empty=False)
    dim, how = draw.dim(len(shape)), draw.choice(("sum", "prod", "mean", "amax", "amin"))
    sizes = resized(shape, dim, draw.size())
    x = draw.any(shape)
    source = draw.real(sizes) if x.is_floating_point() else draw.integers(sizes, 0, 3, x.dtype)
    if how == "prod" and draw.style == "ties":  # PyTorch has no second gradient at two zeros
        draw.order = 1
    index = draw.integers(sizes, 0, shape[dim] - 1)
    # PyTorch lets an element that is left out take a share of the gradient, if it ties.
    includes = draw.flag() or (draw.style == "ties" and how in ("amax", "amin"))
    return draw.call("scatter_reduce", x, dim, index, source, how, include_self=includes)


@case("take_along_dim")
def _(draw):
    shape = draw.shape(1, empty=False)
    dim = draw.dim(len(shape))
    sizes = resized([1 if draw.flag(0.3) else size for size in shape], dim, draw.size())
    return draw.any(shape).take_along_dim(draw.integers(sizes, 0, shape[dim] - 1), dim)
