"""The calls that cliffs.py times, as expressions in which T is the library and F its functional.

An op that takes one or two tensors, and perhaps a dimension, needs no entry: its call follows from
its signature. A grid expression runs in every layout, with these variables:

    x, y   normal draws, of which y may be broadcast     p, q   the same, between 0 and 1
    m      a mask of x's shape                           d, n   a dimension, and its size
    i      n indices along d                             j      such indices, in x's shape

A shaped expression has the variables a, b, c and e, whose shapes follow it.
"""

from typing import NamedTuple

Shape = tuple[int, ...]


class Layout(NamedTuple):
    shape: Shape
    dim: int = -1
    transposed: bool = False
    other: Shape | None = None  # y's shape, if it is broadcast


class Ids(NamedTuple):
    """Whole numbers below `high`."""

    high: int
    shape: Shape


LAYOUTS = {
    "long": Layout((1 << 19,)),
    "rows": Layout((768, 700)),
    "columns": Layout((768, 700), 0),
    "short": Layout((170_000, 3)),
    "short, outer": Layout((170_000, 3), 0),
    "middle": Layout((48, 100, 110), 1),
    "transposed": Layout((700, 768), transposed=True),
    "broadcast short": Layout((170_000, 3), other=(3,)),
    "broadcast column": Layout((768, 700), other=(768, 1)),
    "one row": Layout((1, 4096)),
    "tiny": Layout((4, 4)),
}
# float32 runs in every layout, and each of these in a few.
OTHER_DTYPES = {
    "float64": ("rows",),
    "bfloat16": ("rows", "columns"),
    "float16": ("rows",),
    "int64": ("rows",),
}

# Their arguments come from p and q, since most of x is outside their domains.
FRACTIONAL = """acos asin atanh binary_cross_entropy binary_cross_entropy_with_logits
    digamma erfinv kl_div lgamma log log10 log1p log2 logit pow rsqrt sqrt xlogy"""

# PyTorch has no such op, and no single call in its place.
WITHOUT_PEER = """clip_coefficient dequantize linear_scan lora lora_merged_weight newton_schulz
    quantize quantized_embedding quantized_linear rope swiglu"""

GRID = {
    "acosh": "T.acosh(p + 1)",
    "add": ["x + y", "x + 2", "x.clone().add_(y, alpha=2)"],
    "addcdiv": "T.addcdiv(x, y, q, value=2)",
    "addcmul": "T.addcmul(x, y, q, value=2)",
    "alpha_dropout": "F.alpha_dropout(x, 0.1, True)",
    "as_strided": "x.as_strided((2, 2), (1, 2))",
    "bernoulli": "T.bernoulli(p.detach())",
    "cast": ["x.double()", "x.bfloat16()", "x.float()", "x.long()", "m.float()"],
    "cat": "T.cat([x, p], d)",
    "chunk": "x.chunk(3, d)",
    "clamp": "x.clamp(-1, 1)",
    "contiguous": "x.transpose(0, -1).contiguous()",
    "copy": "x.clone().copy_(y)",
    "cosine_similarity": "F.cosine_similarity(x, y, d)",
    "dropout": "F.dropout(x, 0.1)",
    "expand": "x.expand(2, *x.shape)",
    "expand_as": "y.expand_as(x)",
    "exponential_like": "T.empty_like(x).exponential_()",
    "flip": "x.flip(d)",
    "full_like": "T.full_like(x, 2)",
    "gather": "x.gather(d, j)",
    "gaussian_nll_loss": "F.gaussian_nll_loss(x, y, p)",
    "histc": "T.histc(x.detach(), 50)",
    "hstack": "T.hstack([x, p])",
    "index": ["x[m]", "x[(slice(None),) * (d % x.dim()) + (i,)]"],
    "index_add": "x.index_add(d, i, p)",
    "index_copy": "x.index_copy(d, T.arange(n), p)",
    "index_fill": "x.index_fill(d, i[::2], 1)",
    "index_put": "x.index_put((m,), x.new_ones(()))",
    "index_select": "x.index_select(d, i)",
    "isin": "T.isin(j, i[:100])",
    "kthvalue": "x.kthvalue(n // 2, d)",
    "layer_norm": "F.layer_norm(x, x.shape[-1:])",
    "lerp": "T.lerp(x, y, 0.3)",
    "margin_ranking_loss": "F.margin_ranking_loss(x, p, T.ones_like(x))",
    "masked_fill": "x.masked_fill(m, 0)",
    "masked_scatter": "x.masked_scatter(m, p)",
    "masked_select": "x.masked_select(m)",
    "max_along": "x.max(d)",
    "median_along": "x.median(d)",
    "min_along": "x.min(d)",
    "movedim": "x.movedim(0, -1)",
    "multinomial": "T.multinomial(p.detach(), 1)",
    "narrow": "x.narrow(d, 1, 2)",
    "normal_like": "T.empty_like(x).normal_()",
    "pad": "F.pad(x, (1, 2))",
    "pairwise_distance": "F.pairwise_distance(x, y)",
    "permute": "x.permute(*reversed(range(x.dim())))",
    "polygamma": "T.polygamma(1, p)",
    "pow": ["p**q", "x**2", "p**1.5"],
    "prelu": "F.prelu(x, x.new_ones(1))",
    "quantile": "x.quantile(0.3, d)",
    "reduce_as": "x.sum_to_size(y.shape)",
    "renorm": "x.renorm(2, d, 1)",
    "repeat": "x.repeat(*[1] * (x.dim() - 1), 2)",
    "repeat_each": "x.repeat_interleave(i % 3, d)",
    "repeat_interleave": "x.repeat_interleave(2, d)",
    "reshape": "x.reshape(-1)",
    "reshape_as": "x.reshape_as(p)",
    "rms_norm": "F.rms_norm(x, x.shape[-1:])",
    "roll": "x.roll(1, d)",
    "round_decimals": "x.round(decimals=2)",
    "scatter": "x.scatter(d, j, p)",
    "scatter_add": "x.scatter_add(d, j, p)",
    "scatter_reduce": "x.scatter_reduce(d, j, p, 'amax')",
    "searchsorted": "T.searchsorted(T.arange(-50, 50).to(x) / 20, x.detach().contiguous())",
    "select": "x.select(d, 1)",
    "slice": "x[..., 1::2]",
    "split": "x.split(n // 2, d)",
    "split_with_sizes": "x.split([1, n - 1], d)",
    "stack": "T.stack([x, p], d)",
    "standard_gamma": "T.distributions.Gamma(p.detach() + 1, 1).sample()",
    "sum": ["x.sum(d)", "x.sum()", "m.sum()"],
    "sum_to_size": "x.sum_to_size(x.shape[-1:])",
    "take_along_dim": "x.take_along_dim(j, d)",
    "threshold": "F.threshold(x, 0.1, 2)",
    "tile": "x.tile(2)",
    "topk": "x.topk(min(n, 5), d)",
    "total_norm": "T.nn.utils.get_total_norm([x, p])",
    "transpose": "x.transpose(0, -1)",
    "trunc_divide": "T.div(x, q, rounding_mode='trunc')",
    "truncated_normal_like": "T.nn.init.trunc_normal_(T.empty_like(x))",
    "unbind": "x.narrow(d, 0, 3).unbind(d)",
    "unflatten": "x.unflatten(d, (1, n))",
    "unfold": "x.unfold(d, 2, 1)",
    "uniform_like": "T.empty_like(x).uniform_()",
    "unique": "j.unique()",
    "variance_scaling": "T.nn.init.kaiming_uniform_(T.empty_like(x))",
    "view": "x.view(x.shape)",
    "vstack": "T.vstack([x, p])",
    "where": "T.where(m, x, y)",
}

IMAGES, PLANES, VOLUMES, SOUND = (8, 32, 48, 48), (32, 256, 7, 7), (2, 16, 16, 24, 24), (8, 64, 900)
MATRICES, SMALL_MATRICES, ROWS = (192, 192), (512, 4, 4), (2048, 256)
Shaped = tuple[str, *tuple[Shape | Ids, ...]]


def _each(expression: str, *shapes: Shape) -> list[Shaped]:
    return [(expression, shape) for shape in shapes]


def _matrices(expression: str) -> list[Shaped]:
    return _each(expression, MATRICES, SMALL_MATRICES)


_POSITIVE = "a @ a.mT + T.eye(a.shape[-1], dtype=a.dtype)"
_BATCH_NORM = "F.batch_norm(a, T.zeros_like(b), T.ones_like(b), b, b, {})"
_ATTENTION = (
    "F.multi_head_attention_forward(a, a, a, 128, 4, b, None, None, None, False, 0, c, None"
)

_SMALL_CALLS = """a.shape; a.size(0); a.dim(); a.numel(); a.device; len(a); a[1]; a[:, 1:3];
    a[None]; a[1, 2].item(); a.T; a.to(a.dtype); a.tolist(); a.new_zeros(2); a.detach().numpy();
    a.clone().__setitem__(1, 0); Identity(a)"""

SHAPED: dict[str, list[Shaped]] = {
    "adaptive_avg_pool1d": _each("F.adaptive_avg_pool1d(a, 1)", SOUND),
    "adaptive_avg_pool2d": [
        *_each("F.adaptive_avg_pool2d(a, 1)", IMAGES, PLANES),
        ("F.adaptive_avg_pool2d(a, 7)", IMAGES),
    ],
    "adaptive_avg_pool3d": _each("F.adaptive_avg_pool3d(a, 4)", VOLUMES),
    "adaptive_max_pool": _each("F.adaptive_max_pool2d(a, 1)", IMAGES, PLANES),
    "addmm": [("T.addmm(a, b, c)", (256,), (512, 256), (256, 256))],
    "addmv": [("T.addmv(a, b, c)", (2048,), ROWS, (256,))],
    "affine_grid": [("F.affine_grid(a, (8, 1, 96, 96), False)", (8, 2, 3))],
    "arange": [("T.arange(300_000)",), ("T.arange(0, 1, 1e-5)",)],
    "avg_pool1d": _each("F.avg_pool1d(a, 2)", SOUND),
    "avg_pool2d": [("F.avg_pool2d(a, 2)", IMAGES), ("F.avg_pool2d(a, 3, 1, 1)", PLANES)],
    "avg_pool3d": _each("F.avg_pool3d(a, 2)", VOLUMES),
    "baddbmm": [("T.baddbmm(a, b, b.mT)", (16, 96, 96), (16, 96, 64))],
    "batch_norm": [
        (_BATCH_NORM.format(training), shape, shape[1:2])
        for shape in (IMAGES, PLANES, ROWS, (60_000, 8))
        for training in (True, False)
    ],
    "bilinear": [("F.bilinear(a, a, b)", (256, 48), (32, 48, 48))],
    "bincount": [("T.bincount(a)", Ids(1000, (300_000,)))],
    "block_diag": _each("T.block_diag(a, a, a)", MATRICES),
    "cdist": [("T.cdist(a, b)", (512, 64), (400, 64)), ("T.cdist(a, b, 1)", (256, 32), (200, 32))],
    "channel_shuffle": _each("F.channel_shuffle(a, 4)", IMAGES, PLANES),
    "cholesky": _matrices(f"T.linalg.cholesky({_POSITIVE})"),
    "cholesky_solve": _matrices(f"T.cholesky_solve(a, T.linalg.cholesky({_POSITIVE}))"),
    "col2im": [("F.fold(a, 32, 3, padding=1)", (4, 144, 1024))],
    "conv1d": [
        ("F.conv1d(a, b, padding=1)", SOUND, (64, 64, 3)),
        ("F.conv1d(a, b, padding=3, groups=64)", SOUND, (64, 1, 4)),
        ("F.conv1d(a, b, stride=5)", (4, 1, 16_000), (64, 1, 10)),
    ],
    "conv2d": [
        ("F.conv2d(a, b, padding=1)", IMAGES, (32, 32, 3, 3)),
        ("F.conv2d(a, b, padding=1)", (4, 256, 7, 7), (256, 256, 3, 3)),
        ("F.conv2d(a, b, padding=2, dilation=2)", IMAGES, (32, 32, 3, 3)),
        ("F.conv2d(a, b)", IMAGES, (96, 32, 1, 1)),
        ("F.conv2d(a, b)", PLANES, (128, 256, 1, 1)),
        ("F.conv2d(a, b)", (32, 512, 1, 1), (128, 512, 1, 1)),
        ("F.conv2d(a, b, stride=2, padding=3)", (4, 3, 128, 128), (64, 3, 7, 7)),
        ("F.conv2d(a, b, stride=16)", (4, 3, 224, 224), (192, 3, 16, 16)),
        ("F.conv2d(a, b, padding=1, groups=32)", IMAGES, (32, 1, 3, 3)),
        ("F.conv2d(a, b, stride=2, padding=1, groups=32)", IMAGES, (32, 1, 3, 3)),
        ("F.conv2d(a, b, padding=3, groups=384)", (8, 384, 14, 14), (384, 1, 7, 7)),
        ("F.conv2d(a, b, padding=1, groups=256)", PLANES, (256, 1, 3, 3)),
        ("F.conv2d(a, b, padding=1, groups=8)", IMAGES, (32, 4, 3, 3)),
        ("F.conv2d(a, b, padding=1)", (1, 2, 6, 6), (2, 2, 3, 3)),
    ],
    "conv3d": [("F.conv3d(a, b, padding=1)", VOLUMES, (16, 16, 3, 3, 3))],
    "conv_transpose1d": [("F.conv_transpose1d(a, b, stride=2)", SOUND, (64, 32, 4))],
    "conv_transpose2d": [("F.conv_transpose2d(a, b, None, 2, 1)", IMAGES, (32, 16, 4, 4))],
    "conv_transpose3d": [("F.conv_transpose3d(a, b, stride=2)", VOLUMES, (16, 8, 2, 2, 2))],
    "cosine_embedding_loss": [("F.cosine_embedding_loss(a, b, a.new_ones(2048))", ROWS, ROWS)],
    "cross": [("T.cross(a, b, -1)", (100_000, 3), (100_000, 3))],
    "cross_entropy": [
        ("F.cross_entropy(a, b)", shape, Ids(shape[1], shape[:1] + shape[2:]))
        for shape in (ROWS, (200_000, 2), (4, 21, 96, 96), (4, 4))
    ],
    "ctc_loss": [
        (
            "F.ctc_loss(a.log_softmax(2), b + 1, [150] * 16, [30] * 16)",
            (150, 16, 40),
            Ids(39, (16, 30)),
        )
    ],
    "det": _matrices("T.linalg.det(a / 8)"),
    "diag": _each("T.diag(a)", (700,), (700, 700)),
    "diag_embed": _each("T.diag_embed(a)", (64, 90)),
    "diagonal": _each("a.diagonal()", (700, 700)),
    "dropout2d": _each("F.dropout2d(a, 0.1)", IMAGES, PLANES),
    "eigh": _matrices("T.linalg.eigh(a)[0]"),
    "einsum": [
        ("T.einsum('bhid,bhjd->bhij', a, b)", (4, 4, 128, 64), (4, 4, 128, 64)),
        ("T.einsum('ij,ij->i', a, b)", ROWS, ROWS),
    ],
    "embedding": [
        ("F.embedding(a, b)", Ids(5000, (4096,)), (5000, 128)),
        ("F.embedding(a, b)", Ids(100, (100_000,)), (100, 4)),
    ],
    "embedding_bag": [("F.embedding_bag(a, b)", Ids(5000, (512, 16)), (5000, 64))],
    "eye": [("T.eye(700)",)],
    "full": [("T.zeros(4, 4)",), ("T.full((700, 700), 2.0)",)],
    "glu": _each("F.glu(a)", ROWS, (100_000, 4)),
    "grid_sample": [("F.grid_sample(a, b / 2, align_corners=False)", IMAGES, (8, 48, 48, 2))],
    "group_norm": [("F.group_norm(a, 4, b, b)", shape, shape[1:2]) for shape in (IMAGES, PLANES)],
    "grouped_mm": [
        ("F.grouped_mm(a, b, offs=T.arange(1, 9, dtype=T.int32) * 64)", (512, 256), (8, 256, 128))
    ],
    "gru": [("GRU(a)[0]", (40, 32, 64))],
    "gru_cell": [("GRUCell(a)", (32, 64))],
    "im2col": _each("F.unfold(a, 3, padding=1)", (4, 16, 32, 32)),
    "index": [("a[b, c]", (700, 700), Ids(700, (200_000,)), Ids(700, (200_000,)))],
    "instance_norm": _each("F.instance_norm(a)", IMAGES, PLANES),
    "interpolate": [
        ("F.interpolate(a, scale_factor=2)", IMAGES),
        ("F.interpolate(a, scale_factor=2, mode='bilinear')", IMAGES),
        ("F.interpolate(a, scale_factor=2, mode='bilinear')", PLANES),
        ("F.interpolate(a, 100, mode='bicubic')", (4, 3, 160, 160)),
        ("F.interpolate(a, 100, mode='bilinear', antialias=True)", (4, 3, 300, 300)),
    ],
    "inverse": _matrices("T.linalg.inv(a)"),
    "kron": _each("T.kron(a, a)", (26, 26)),
    "linear": [
        ("F.linear(a, b, c)", (rows, width), (outputs, width), (outputs,))
        for rows, width, outputs in [
            (512, 256, 256),
            (1, 1024, 2048),
            (8, 1024, 1024),
            (60_000, 3, 8),
            (8192, 64, 1),
            (4, 4, 4),
        ]
    ],
    "linear_cross_entropy": [
        ("F.linear_cross_entropy(a, b, c)", (256, 128), (2000, 128), Ids(2000, (256,)))
    ],
    "linspace": [("T.linspace(0, 1, 300_000)",)],
    "local_response_norm": _each("F.local_response_norm(a, 5)", IMAGES),
    "logdet": _matrices(f"T.logdet({_POSITIVE})"),
    "lstm": [("LSTM(a)[0]", (40, 32, 64)), ("LSTM(a)[0]", (200, 1, 64))],
    "lstm_cell": [("LSTMCell(a)[0]", (32, 64))],
    "matmul": [
        ("a @ b", (384, 384), (384, 384)),
        ("a.mT @ b", (20_000, 16), (20_000, 16)),
        ("a @ b", (1 << 20,), (1 << 20,)),
        ("a @ b", (1, 1024), (1024, 2048)),
        ("a @ b", (2048, 1024), (1024,)),
        ("a @ b", (700, 1), (1, 700)),
        ("a @ b", (100_000, 3), (3, 3)),
        ("a @ b", (20_000, 4, 4), (20_000, 4, 4)),
        ("a @ b.mT", (64, 1, 64), (64, 200, 64)),
        ("a @ b", (4, 4), (4, 4)),
    ],
    "matrix_norm": _matrices("T.linalg.matrix_norm(a)"),
    "matrix_power": _matrices("T.linalg.matrix_power(a, 5)"),
    "max_pool1d": _each("F.max_pool1d(a, 2)", SOUND),
    "max_pool2d": [
        ("F.max_pool2d(a, 2)", IMAGES),
        *_each("F.max_pool2d(a, 3, 2, 1)", IMAGES, PLANES),
    ],
    "max_pool2d_with_indices": _each("F.max_pool2d(a, 2, return_indices=True)", IMAGES),
    "max_pool3d": _each("F.max_pool3d(a, 2)", VOLUMES),
    "max_pool3d_with_indices": _each("F.max_pool3d(a, 2, return_indices=True)", VOLUMES),
    "multi_head_attention": [
        (f"{_ATTENTION}, need_weights=False)[0]", (96, 8, 128), (384, 128), (128, 128))
    ],
    "multi_head_attention_with_weights": [(f"{_ATTENTION})", (96, 8, 128), (384, 128), (128, 128))],
    "multi_margin_loss": [("F.multi_margin_loss(a, b)", ROWS, Ids(256, (2048,)))],
    "nll_loss": [("F.nll_loss(a, b)", ROWS, Ids(256, (2048,)))],
    "one_hot": [("F.one_hot(a, 100)", Ids(100, (4096,)))],
    "orthogonal_like": _each("T.nn.init.orthogonal_(T.empty_like(a))", MATRICES),
    "outer": _each("T.outer(a, a)", (700,)),
    "pad": [(f"F.pad(a, (1, 1, 1, 1), {mode!r})", IMAGES) for mode in ("constant", "reflect")],
    "pad_sequence": _each("T.nn.utils.rnn.pad_sequence([a[:k] for k in range(50, 82)])", (90, 128)),
    "pinv": _matrices("T.linalg.pinv(a)"),
    "pixel_shuffle": _each("F.pixel_shuffle(a, 2)", IMAGES),
    "pixel_unshuffle": _each("F.pixel_unshuffle(a, 2)", IMAGES),
    "qr": _matrices("T.linalg.qr(a)"),
    "rand": [("T.rand(300_000)",), ("T.rand(4, 4)",)],
    "randint": [("T.randint(100, (300_000,))",)],
    "randn": [("T.randn(300_000)",), ("T.nn.Linear(512, 512).bias.detach()",)],
    "randperm": [("T.randperm(200_000)",)],
    "rnn_layer": [("RNN(a)[0]", (40, 32, 64))],
    "rot90": _each("a.rot90().contiguous()", (700, 700)),
    "scaled_dot_product_attention": [
        (
            "F.scaled_dot_product_attention(a, b, b, is_causal=True)",
            (2, 4, 256, 64),
            (2, 4, 256, 64),
        ),
        ("F.scaled_dot_product_attention(a, b, b)", (1, 8, 1, 64), (1, 8, 1000, 64)),
        ("F.scaled_dot_product_attention(a, b, b)", (128, 4, 16, 16), (128, 4, 16, 16)),
    ],
    "scatter_add": [
        (
            "a.scatter_add(0, b.expand_as(c), c)",
            (2000, 64),
            Ids(2000, (10_000, 1)),
            (10_000, 64),
        )
    ],
    "slogdet": _matrices("T.linalg.slogdet(a)[1]"),
    "solve": _matrices("T.linalg.solve(a, a.mT)"),
    "solve_triangular": _matrices(f"T.linalg.solve_triangular({_POSITIVE}, a, upper=True)"),
    "svd": _matrices("T.linalg.svd(a)[1]"),
    "tensordot": [("T.tensordot(a, b, 2)", (128, 32, 16), (32, 16, 128))],
    "trace": _each("a.trace()", (700, 700)),
    "triplet_margin_loss": [("F.triplet_margin_loss(a, b, c)", ROWS, ROWS, ROWS)],
    # What Python adds to a call, and what only Python has.
    "python": [
        *(
            (expression.strip(), (4, 4))
            for expression in [
                "a.shape",
                "a.size(0)",
                "a.dim()",
                "a.numel()",
                "a.device",
                "len(a)",
                "a[1]",
                "a[:, 1:3]",
                "a[None]",
                "a[1, 2].item()",
                "a.T",
                "a.to(a.dtype)",
                "a.tolist()",
                "a.new_zeros(2)",
                "a.detach().numpy()",
                "a.clone().__setitem__(1, 0)",
                "Identity(a)",
            ]
        ),
        ("T.tensor(1.0)",),
        ("T.tensor([1, 2, 3])",),
        ("T.tensor(NUMBERS)",),
        ("[*T.utils.data.DataLoader(NUMBERS[:10_000], 100)][0]",),
    ],
}
