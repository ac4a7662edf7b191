"""Single kernels, written once for PyTorch and for ebbgrad, each with the work that it must do."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

Step = Callable[[], object]
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Kernel:
    prepare: Callable[[Any], Step]  # from the library
    work: float  # in the unit's operations or bytes
    unit: str


def forward(function: Callable[..., Any], *shapes: Shape) -> Callable[[Any], Step]:
    def prepare(library: Any) -> Step:
        inputs = [library.randn(shape) for shape in shapes]
        return lambda: function(library.nn.functional, *inputs)

    return prepare


def both_ways(function: Callable[..., Any], *shapes: Shape) -> Callable[[Any], Step]:
    """Forward, and then the gradient of every input."""

    def prepare(library: Any) -> Step:
        inputs = [library.randn(shape, requires_grad=True) for shape in shapes]
        upstream = library.randn(tuple(function(library.nn.functional, *inputs).shape))
        return lambda: library.autograd.grad(
            function(library.nn.functional, *inputs), inputs, upstream
        )

    return prepare


def matmul(rows: int, depth: int, columns: int) -> Kernel:
    prepare = forward(lambda _, x, y: x @ y, (rows, depth), (depth, columns))
    return Kernel(prepare, 2 * rows * depth * columns, "GFLOP/s")


def linear(rows: int, inputs: int, outputs: int) -> Kernel:
    shapes = (rows, inputs), (outputs, inputs), (outputs,)
    prepare = both_ways(lambda F, *operands: F.linear(*operands), *shapes)
    return Kernel(prepare, 6 * rows * inputs * outputs, "GFLOP/s")


def convolution(channels: int, side: int, stride: int = 1) -> Kernel:
    shapes = (128, channels, side, side), (channels * stride, channels, 3, 3)
    prepare = both_ways(lambda F, x, weight: F.conv2d(x, weight, None, stride, 1), *shapes)
    return Kernel(prepare, 6 * 128 * 9 * (channels * side) ** 2 / stride, "GFLOP/s")


def attention(heads: int, length: int, width: int) -> Kernel:
    """Counts the six products of forward and backward, each for the half that the mask leaves."""
    prepare = both_ways(
        lambda F, *operands: F.scaled_dot_product_attention(*operands, is_causal=True),
        *[(heads, 1, length, width)] * 3,
    )
    return Kernel(prepare, 6 * heads * length * length * width, "GFLOP/s")


def streaming(function: Callable[..., Any], shape: Shape, *parameters: Shape) -> Kernel:
    """Counts five passes: the input and the result, and then the input and two gradients."""
    elements = 1
    for size in shape:
        elements *= size
    return Kernel(both_ways(function, shape, *parameters), 5 * 4 * elements, "GB/s")


def cross_entropy(library: Any) -> Step:
    logits = library.randn((4096, 4096), requires_grad=True)
    classes = library.randint(0, 4096, (4096,))
    return lambda: library.autograd.grad(
        library.nn.functional.cross_entropy(logits, classes), logits
    )


def adamw(library: Any) -> Step:
    weight = library.randn((2048, 2048), requires_grad=True)
    weight.grad = library.randn((2048, 2048))
    step: Step = library.optim.AdamW([weight]).step
    return step


ROWS, IMAGES = (4096, 1024), (128, 32, 32, 32)
KERNELS = {
    "matmul_2048": matmul(2048, 2048, 2048),
    "linear_2048x512x512": linear(2048, 512, 512),
    "linear_8192x64x64": linear(8192, 64, 64),
    "conv2d_16x32x32": convolution(16, 32),
    "conv2d_64x8x8": convolution(64, 8),
    "conv2d_16x32x32_stride_2": convolution(16, 32, 2),
    "causal_attention_256": attention(64, 256, 64),
    "layer_norm": streaming(
        lambda F, x, gain, shift: F.layer_norm(x, (1024,), gain, shift), ROWS, (1024,), (1024,)
    ),
    "batch_norm": streaming(
        lambda F, x, gain, shift: F.batch_norm(x, None, None, gain, shift, True),
        IMAGES,
        (32,),
        (32,),
    ),
    "max_pool2d": streaming(lambda F, x: F.max_pool2d(x, 2), IMAGES),
    "softmax": streaming(lambda F, x: F.softmax(x, -1), ROWS),
    "gelu": streaming(lambda F, x: F.gelu(x), ROWS),
    "tanh": streaming(lambda _, x: x.tanh(), ROWS),
    "dropout": streaming(lambda F, x: F.dropout(x, 0.1), ROWS),
    # The logits twice, and their gradient.
    "cross_entropy": Kernel(cross_entropy, 3 * 4 * 4096 * 4096, "GB/s"),
    # It reads four arrays and writes three.
    "adamw": Kernel(adamw, 7 * 4 * 2048 * 2048, "GB/s"),
}
