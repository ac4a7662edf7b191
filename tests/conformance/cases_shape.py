"""Reductions, shapes and indices."""

import math

from harness import case


def over_dims(draw, shape):
    if draw.flag(0.2):
        return {}
    dim = draw.dim(len(shape)) if draw.flag() else draw.dims(len(shape))
    return {"dim": dim, "keepdim": draw.flag()}


def reduction(name, make, more=lambda draw: {}, **settings):
    @case(name, **{"special": True, **settings})
    def _(draw):
        shape = draw.shape()
        result = getattr(draw.lib, name)(make(draw, shape), **over_dims(draw, shape), **more(draw))
        if name in ("var", "std") and not result.isfinite().all():
            draw.order = 0  # there are no degrees of freedom, and no slope
        return result


def correction(draw):
    return draw.choice(({}, {"correction": 0}, {"correction": 2}, {"correction": 0.5}))


for name in ("sum", "amax", "amin", "any", "all"):
    reduction(name, lambda draw, shape: draw.any(shape, bools=True))
reduction("mean", lambda draw, shape: draw.real(shape))
reduction("logsumexp", lambda draw, shape: draw.any(shape))
reduction("var", lambda draw, shape: draw.real(shape), correction, special=False)
reduction("std", lambda draw, shape: draw.real(shape), correction, special=False, kinks=False)


@case("vector_norm", special=True, special_order=0)
def _(draw):
    shape, order = draw.shape(), draw.choice((2, 2, 1, 0, 3, 0.5, 1.5, -1, math.inf, -math.inf))
    if draw.style == "ties" or 0 in shape:
        draw.order = min(
            draw.order, 1
        )  # PyTorch's second gradient is NaN at a 0, where ours is a number
    return draw.lib.linalg.vector_norm(draw.real(shape), order, **over_dims(draw, shape))


def along(name, call, **settings):
    @case(name, special=True, **settings)
    def _(draw):
        shape = draw.shape()
        return call(draw, draw.any(shape), draw.dim(len(shape)))


for name in ("max", "min"):
    along(name, lambda draw, x, dim, name=name: getattr(x, name)())
    along(name + "_along", lambda draw, x, dim, name=name: getattr(x, name)(dim, draw.flag()))
    along(
        "arg" + name,
        lambda draw, x, dim, name=name: getattr(x, "arg" + name)(
            draw.choice((dim, None)), draw.flag()
        ),
    )
along("cumsum", lambda draw, x, dim: x.cumsum(dim))
along("sort", lambda draw, x, dim: x.sort(dim=dim, descending=draw.flag(), stable=True))
along("argsort", lambda draw, x, dim: x.argsort(dim=dim, descending=draw.flag(), stable=True))


@case("topk", kinks=False)
def _(draw):
    """PyTorch leaves the order of equal elements open."""
    shape = draw.shape(1)
    dim = draw.dim(len(shape))
    return draw.real(shape).topk(
        draw.randint(0, min(shape[dim], draw.choice((3, 99)))), dim, draw.flag()
    )


@case("sum_to_size")
def _(draw):
    shape = draw.shape(1)
    return draw.real(shape).sum_to_size(draw.smaller(shape))


def layout(name, call, lowest=0):
    @case(name)
    def _(draw):
        shape = draw.shape(lowest)
        x = draw.any(shape, bools=True)
        return call(draw, x, shape, draw.dim(len(shape)))


def regrouped(draw, shape):
    sizes = [size for size in shape if size != 1]
    if draw.flag():
        draw.shuffle(sizes)
    if len(sizes) > 1 and draw.flag():
        sizes[:2] = [sizes[0] * sizes[1]]
    sizes.insert(draw.randint(0, len(sizes)), 1)
    if 0 not in sizes and draw.flag():
        sizes[draw.randrange(len(sizes))] = -1
    return sizes


def grown(draw, shape):
    return draw.shape(0, 1) + [draw.size() if size == 1 else size for size in shape]


def bound(draw):
    return draw.maybe(draw.randint, -6, 6)


def cuts(draw, size):
    edges = sorted(draw.randint(0, size) for _ in range(draw.randint(0, 3)))
    return [end - start for start, end in zip([0, *edges], [*edges, size], strict=True)]


def narrowed(draw, x, shape, dim):
    start = draw.randint(0, shape[dim])
    return x.narrow(
        dim,
        start - shape[dim] * (start < shape[dim] and draw.flag()),
        draw.randint(0, shape[dim] - start),
    )


layout("reshape", lambda draw, x, shape, dim: x.reshape(regrouped(draw, shape)))
layout("view", lambda draw, x, shape, dim: x.view(regrouped(draw, shape)))
layout("reshape_as", lambda draw, x, shape, dim: x.reshape_as(draw.lib.zeros(shape[::-1])))
layout("flatten", lambda draw, x, shape, dim: x.flatten(dim, draw.choice((-1, dim))))
layout("unflatten", lambda draw, x, shape, dim: x.unflatten(dim, regrouped(draw, [shape[dim]])), 1)
layout(
    "squeeze",
    lambda draw, x, shape, dim: x.squeeze(*draw.choice(([], [dim], [draw.dims(len(shape))]))),
)
layout("unsqueeze", lambda draw, x, shape, dim: x.unsqueeze(draw.dim(len(shape) + 1)))
layout(
    "permute", lambda draw, x, shape, dim: x.permute(draw.sample(range(-len(shape), 0), len(shape)))
)
layout("transpose", lambda draw, x, shape, dim: x.transpose(dim, draw.dim(len(shape))))
layout(
    "expand", lambda draw, x, shape, dim: x.expand([2, *(3 if size == 1 else -1 for size in shape)])
)
layout("expand_as", lambda draw, x, shape, dim: x.expand_as(draw.lib.zeros(grown(draw, shape))))
layout("narrow", narrowed, 1)
layout("select", lambda draw, x, shape, dim: x.select(dim, draw.dim(shape[dim])), 1)
layout(
    "slice", lambda draw, x, shape, dim: x[..., bound(draw) : bound(draw) : draw.randint(1, 3)], 1
)
layout("split", lambda draw, x, shape, dim: x.split(draw.randint(1, 4), dim), 1)
layout("split_with_sizes", lambda draw, x, shape, dim: x.split(cuts(draw, shape[dim]), dim), 1)
layout("chunk", lambda draw, x, shape, dim: x.chunk(draw.randint(1, 4), dim), 1)
layout("unbind", lambda draw, x, shape, dim: x.unbind(dim), 1)
layout(
    "repeat",
    lambda draw, x, shape, dim: x.repeat(
        [draw.choice((0, 1, 1, 2, 3)) for _ in range(len(shape) + draw.flag())]
    ),
)
layout(
    "tile",
    lambda draw, x, shape, dim: x.tile([draw.randint(1, 2) for _ in range(draw.randint(1, 3))]),
)
layout("flip", lambda draw, x, shape, dim: x.flip(draw.dims(len(shape))))
layout("tril", lambda draw, x, shape, dim: draw.call("tril", x, draw.randint(-3, 3)), 2)
layout("triu", lambda draw, x, shape, dim: draw.call("triu", x, draw.randint(-3, 3)), 2)
layout("contiguous", lambda draw, x, shape, dim: x.contiguous())
layout("clone", lambda draw, x, shape, dim: x.clone())
layout("detach", lambda draw, x, shape, dim: x.detach())
layout("nonzero", lambda draw, x, shape, dim: x.nonzero(as_tuple=draw.flag()))
layout("masked_select", lambda draw, x, shape, dim: x.masked_select(draw.mask(draw.smaller(shape))))


@case("reduce_as")
def _(draw):
    """PyTorch has it only as sum_to_size."""
    shape = draw.shape()
    x, like = draw.real(shape), draw.lib.zeros(draw.smaller(shape))
    return x.reduce_as(like) if hasattr(x, "reduce_as") else x.sum_to_size(like.shape)


@case("cat")
def _(draw):
    shape, parts = draw.shape(1), []
    dim = draw.dim(len(shape))
    for _ in range(draw.randint(1, 4)):
        shape[dim] = draw.size()
        parts.append(draw.any(shape) if draw.flag(0.9) else draw.real([0]))
    return draw.lib.cat(parts, dim)


@case("stack")
def _(draw):
    shape = draw.shape(0, 3)
    return draw.lib.stack(
        [draw.any(shape) for _ in range(draw.randint(1, 3))], draw.dim(len(shape) + 1)
    )


@case("pad")
def _(draw):
    mode, axes = draw.choice(("constant", "reflect", "replicate", "circular")), draw.randint(1, 3)
    shape = draw.shape(1, 2, empty=False) + [draw.randint(2, 5) for _ in range(axes)]
    lowest = -1 if draw.flag(0.3) else 0
    amounts = [draw.randint(lowest, shape[-1 - index // 2] - 1) for index in range(2 * axes)]
    if mode != "constant" and any(
        shape[-1 - axis] + sum(amounts[2 * axis :][:2]) == 0 for axis in range(axes)
    ):
        amounts = [abs(amount) for amount in amounts]  # or PyTorch's gradient is unset memory
    return draw.F.pad(
        draw.real(shape), amounts, mode, draw.maybe(draw.random) if mode == "constant" else None
    )


@case("index_select")
def _(draw):
    shape = draw.shape(1)
    dim, dtype = draw.dim(len(shape)), draw.choice((draw.lib.int64, draw.lib.int32))
    return draw.any(shape).index_select(
        dim, draw.integers(draw.shape(0, 1), 0, shape[dim] - 1, dtype)
    )


def along_index(draw, shape, dim, distinct=False):
    """Which of the writes to one place stays is open in PyTorch, so those are distinct."""
    sizes = [draw.randint(min(size, 1), size) for size in shape]
    if not distinct:
        return draw.integers(sizes, 0, (shape[dim] if shape else 1) - 1)
    order = draw.integers(
        [*sizes[: dim % len(shape)], shape[dim], *sizes[dim % len(shape) + 1 :]], 0, 99
    )
    return order.argsort(dim=dim, stable=True).narrow(dim, 0, sizes[dim])


layout("gather", lambda draw, x, shape, dim: x.gather(dim, along_index(draw, shape, dim)))

for name in ("scatter", "scatter_add"):

    @case(name)
    def _(draw, name=name):
        shape = draw.shape(1)
        dim = draw.dim(len(shape))
        index = along_index(draw, shape, dim, name == "scatter")
        sizes = [size + draw.flag(0.1) for size in index.shape]
        source = 1.5 if name == "scatter" and draw.flag(0.3) else draw.real(sizes)
        return draw.call(name, draw.real(shape), dim, index, source)


@case("embedding")
def _(draw):
    count = draw.randint(1, 6)
    ids, weight = (
        draw.integers(draw.shape(0, 3), 0, count - 1),
        draw.real([count, draw.choice((1, 3, 20))]),
    )
    if draw.flag(0.15):
        return draw.F.embedding(ids, weight.clone(), max_norm=1.0)
    by_uses = draw.flag(0.3)
    draw.order -= by_uses  # PyTorch's second gradient leaves the scaling out
    return draw.F.embedding(ids, weight, draw.maybe(draw.dim, count), scale_grad_by_freq=by_uses)


def fancy_index(draw, shape):
    """Slices, ints, None, bools, lists, integer tensors and masks, mixed."""
    parts, dim, common = [], 0, draw.shape(1, 2)
    while dim < len(shape) and draw.flag(0.9):
        size = shape[dim]
        kind = draw.choice(
            ("slice", "slice", "int", "none", "tensor", "tensor", "list", "mask", "bool")
        )
        if kind == "slice":
            parts.append(
                slice(bound(draw), bound(draw), draw.randint(1, 2)) if draw.flag() else slice(None)
            )
        elif kind in ("none", "bool"):
            parts.append(None if kind == "none" else draw.flag(0.9))
            continue
        elif kind == "int":
            parts.append(draw.dim(size))
        elif kind == "list":
            parts.append([draw.dim(size) for _ in range(common[-1])])
        elif kind == "tensor":
            parts.append(draw.integers(draw.smaller(common), -size, size - 1))
        else:
            rank = draw.randint(1, len(shape) - dim)
            parts.append(draw.mask(shape[dim : dim + rank]))
            common, dim = [1], dim + rank - 1
        dim += 1
    return (*parts, ...) if draw.flag() else tuple(parts)


@case("index")
def _(draw):
    shape = draw.shape(1, empty=False)
    return draw.any(shape)[fancy_index(draw, shape)]


@case("index_put")
def _(draw):
    shape = draw.shape(1, empty=False)
    x = draw.real(shape).clone()
    if draw.flag(0.3):
        indices = [
            draw.integers([4], -size, size - 1) for size in shape[: draw.randint(1, len(shape))]
        ]
        return draw.call(
            "index_put", x, indices, draw.real(draw.smaller([4, *shape[len(indices) :]])), True
        )
    index = fancy_index(draw, shape)
    places = draw.lib.arange(x.numel()).reshape(shape)[index]
    distinct = len(set(places.flatten().tolist())) == places.numel()
    x[index] = draw.real(draw.smaller(places.shape)) if distinct and draw.flag(0.8) else 2.5
    return x
