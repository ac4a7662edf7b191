"""./dev record writes this file from the op registry and from _functions."""

import builtins
from collections.abc import Sequence
from typing import Any, TypeAlias

from . import _types, return_types
from ._core import TensorBase
from ._tensor import Tensor
from .random import Generator

_Dims: TypeAlias = int | Sequence[int] | None
_Operand: TypeAlias = Tensor | float

class TensorMethods(TensorBase):
    def _open_numel(self) -> builtins.int:
        """The number of elements."""

    def abs(self) -> Tensor:
        """|x|."""

    def abs_(self) -> Tensor:
        """|x|."""

    def absolute(self) -> Tensor:
        """|x|."""

    def absolute_(self) -> Tensor:
        """|x|."""

    def acos(self) -> Tensor:
        """The arc cosine."""

    def acos_(self) -> Tensor:
        """The arc cosine."""

    def acosh(self) -> Tensor:
        """The inverse hyperbolic cosine."""

    def acosh_(self) -> Tensor:
        """The inverse hyperbolic cosine."""

    def adaptive_avg_pool1d(self, output_size: _Dims, *more: builtins.int) -> Tensor:
        """The means of as many windows as give the result this length."""

    def adaptive_avg_pool2d(self, output_size: _Dims, *more: builtins.int) -> Tensor:
        """The means of as many windows as give the result this height and width."""

    def adaptive_avg_pool3d(self, output_size: _Dims = None, *more: builtins.int) -> Tensor:
        """The means of as many windows of a volume as give the result these sizes."""

    def adaptive_max_pool(self, output_size: _Dims = None, *more: builtins.int) -> tuple[Tensor, ...]:
        """The greatest element of as many windows as give the last dimensions these sizes, and each
        winner's int64 index among those dimensions."""

    def add(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x + alpha * y."""

    def add_(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x + alpha * y."""

    def addbmm(self, batch1: Tensor, batch2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """beta * input + alpha * the sum of a batch of products."""

    def addbmm_(self, *args: Any, **kwargs: Any) -> Any:
        """addbmm, in place."""

    def addcdiv(self, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
        """x + value * tensor1 / tensor2."""

    def addcdiv_(self, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
        """x + value * tensor1 / tensor2."""

    def addcmul(self, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
        """x + value * tensor1 * tensor2."""

    def addcmul_(self, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
        """x + value * tensor1 * tensor2."""

    def addmm(self, mat1: _Operand, mat2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * mat1 @ mat2, for two matrices."""

    def addmm_(self, mat1: _Operand, mat2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * mat1 @ mat2, for two matrices."""

    def addmv(self, mat: _Operand, vec: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * mat @ vec, for a matrix and a vector."""

    def addmv_(self, mat: _Operand, vec: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * mat @ vec, for a matrix and a vector."""

    def addr(self, vec1: Tensor, vec2: Tensor, *, beta: builtins.float = 1, alpha: builtins.float = 1) -> Tensor:
        """beta * input + alpha * outer(vec1, vec2)."""

    def addr_(self, *args: Any, **kwargs: Any) -> Any:
        """addr, in place."""

    def adjoint(self) -> Tensor:
        """A view with the last two dimensions swapped."""

    def affine_grid(self, size: _Dims, align_corners: builtins.bool | None = False) -> Tensor:
        """The grid for grid_sample that affine maps theta [n, 2, 3] make for images of `size`, [n,
        channels, h, w]; or likewise for volumes."""

    def all(self, dim: _Dims = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether every element over dim is not 0."""

    def allclose(self, other: Tensor, rtol: builtins.float = 1e-05, atol: builtins.float = 1e-08, equal_nan: builtins.bool = False) -> builtins.bool:
        """Whether isclose holds for every pair of elements."""

    def alpha_dropout(self, p: _Operand | None = 0.5, training: builtins.bool | None = False, *, generator: Generator | None = None) -> Tensor:
        """Dropout that keeps the mean and variance of SELU's results: a dropped element takes
        SELU's lowest value."""

    def alpha_dropout_(self, p: _Operand | None = 0.5, training: builtins.bool | None = False, *, generator: Generator | None = None) -> Tensor:
        """Dropout that keeps the mean and variance of SELU's results: a dropped element takes
        SELU's lowest value."""

    def amax(self, dim: _Dims = None, keepdim: builtins.bool | None = False) -> Tensor:
        """The greatest element over dim. Equal ones share the gradient."""

    def amin(self, dim: _Dims = None, keepdim: builtins.bool | None = False) -> Tensor:
        """The least element over dim. Equal ones share the gradient."""

    def aminmax(self, *, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> return_types.aminmax:
        """amin and amax."""

    def any(self, dim: _Dims = None, keepdim: builtins.bool = False) -> Tensor:
        """Whether any element over dim is not 0."""

    def arccos(self) -> Tensor:
        """The arc cosine."""

    def arccos_(self) -> Tensor:
        """The arc cosine."""

    def arccosh(self) -> Tensor:
        """The inverse hyperbolic cosine."""

    def arccosh_(self) -> Tensor:
        """The inverse hyperbolic cosine."""

    def arcsin(self) -> Tensor:
        """The arc sine."""

    def arcsin_(self) -> Tensor:
        """The arc sine."""

    def arcsinh(self) -> Tensor:
        """The inverse hyperbolic sine."""

    def arcsinh_(self) -> Tensor:
        """The inverse hyperbolic sine."""

    def arctan(self) -> Tensor:
        """The arc tangent."""

    def arctan2(self, other: _Operand) -> Tensor:
        """The angle of the point (y, x): atan(x / y), in the right quadrant."""

    def arctan2_(self, other: _Operand) -> Tensor:
        """The angle of the point (y, x): atan(x / y), in the right quadrant."""

    def arctan_(self) -> Tensor:
        """The arc tangent."""

    def arctanh(self) -> Tensor:
        """The inverse hyperbolic tangent."""

    def arctanh_(self) -> Tensor:
        """The inverse hyperbolic tangent."""

    def argmax(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The int64 index of the first greatest element along dim."""

    def argmin(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Tensor:
        """The int64 index of the first least element along dim."""

    def argsort(self, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool = False) -> Tensor:
        """The int64 indices that sort x along dim. The sort is stable."""

    def argwhere(self, *, as_tuple: builtins.bool = False) -> Any:
        """int64 [n, rank]: the index of each element that is not 0."""

    def as_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
        """A view of the storage of x with these sizes and strides. The offset counts from the start
        of the storage, and a negative one means that of x. A view that needs a gradient must lie
        within x."""

    def as_strided_(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], storage_offset: builtins.int | None = None) -> Tensor:
        """A view of the storage of x with these sizes and strides. The offset counts from the start
        of the storage, and a negative one means that of x. A view that needs a gradient must lie
        within x."""

    def as_subclass(self, cls: builtins.type[Tensor]) -> Tensor:
        """A view, with its history, that is of this class."""

    def asin(self) -> Tensor:
        """The arc sine."""

    def asin_(self) -> Tensor:
        """The arc sine."""

    def asinh(self) -> Tensor:
        """The inverse hyperbolic sine."""

    def asinh_(self) -> Tensor:
        """The inverse hyperbolic sine."""

    def atan(self) -> Tensor:
        """The arc tangent."""

    def atan2(self, other: _Operand) -> Tensor:
        """The angle of the point (y, x): atan(x / y), in the right quadrant."""

    def atan2_(self, other: _Operand) -> Tensor:
        """The angle of the point (y, x): atan(x / y), in the right quadrant."""

    def atan_(self) -> Tensor:
        """The arc tangent."""

    def atanh(self) -> Tensor:
        """The inverse hyperbolic tangent."""

    def atanh_(self) -> Tensor:
        """The inverse hyperbolic tangent."""

    def avg_pool1d(self, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, ceil_mode: builtins.bool | None = False, count_include_pad: builtins.bool | None = True) -> Tensor:
        """The mean of each window of [batch, channels, length]."""

    def avg_pool2d(self, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, ceil_mode: builtins.bool | None = False, count_include_pad: builtins.bool | None = True, divisor_override: builtins.int | None = 0) -> Tensor:
        """The mean of each window of [batch, channels, h, w]."""

    def avg_pool3d(self, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, ceil_mode: builtins.bool | None = False, count_include_pad: builtins.bool | None = True, divisor_override: builtins.int | None = 0) -> Tensor:
        """The mean of each window of a volume."""

    def baddbmm(self, batch1: _Operand, batch2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * batch1 @ batch2, for two batches of as many matrices."""

    def baddbmm_(self, batch1: _Operand, batch2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
        """beta * x + alpha * batch1 @ batch2, for two batches of as many matrices."""

    def batch_norm(self, running_mean: _Operand | None = None, running_var: _Operand | None = None, weight: _Operand | None = None, bias: _Operand | None = None, training: builtins.bool | None = False, momentum: _Operand | None = 0.1, eps: _Operand | None = 1e-05) -> Tensor:
        """Normalises each channel of [batch, channels, ...]: in training by the batch's statistics,
        toward which the running ones move, and else by those."""

    def bernoulli(self, p: Any = None, *, generator: Generator | None = None) -> Tensor:
        """1 with each probability in the input, or with probability p, and else 0."""

    def bernoulli_(self, p: Any = 0.5, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with 1 with probability p, and else with 0."""

    def bfloat16(self, memory_format: Any = None) -> Tensor:
        """As bfloat16."""

    def bilinear(self, other: _Operand, weight: _Operand, bias: _Operand | None = None) -> Tensor:
        """x @ weight[k] @ y + bias[k] for each k: x [..., m], y [..., n] and weight [out, m, n]
        give [..., out]."""

    def binary_cross_entropy(self, target: _Operand, weight: _Operand | None = None, reduction: str | None = 'mean') -> Tensor:
        """The cross-entropy of probabilities and their targets."""

    def binary_cross_entropy_with_logits(self, target: _Operand, weight: _Operand | None = None, pos_weight: _Operand | None = None, reduction: str | None = 'mean') -> Tensor:
        """The cross-entropy of sigmoid(logits) and their targets."""

    def bincount(self, weights: _Operand | None = None, minlength: builtins.int | None = 0) -> Tensor:
        """How often each number from 0 to the greatest occurs in a vector of integers, or the sum
        of its weights. The result has minlength entries at least."""

    def bitwise_and(self, other: _Operand) -> Tensor:
        """The bitwise `and` of integers or bools."""

    def bitwise_and_(self, other: _Operand) -> Tensor:
        """The bitwise `and` of integers or bools."""

    def bitwise_left_shift(self, other: _Operand) -> Tensor:
        """x << y. A shift that is negative or too long gives 0."""

    def bitwise_left_shift_(self, other: _Operand) -> Tensor:
        """x << y. A shift that is negative or too long gives 0."""

    def bitwise_not(self) -> Tensor:
        """The bitwise `not` of integers or bools."""

    def bitwise_not_(self) -> Tensor:
        """The bitwise `not` of integers or bools."""

    def bitwise_or(self, other: _Operand) -> Tensor:
        """The bitwise `or` of integers or bools."""

    def bitwise_or_(self, other: _Operand) -> Tensor:
        """The bitwise `or` of integers or bools."""

    def bitwise_right_shift(self, other: _Operand) -> Tensor:
        """x >> y, which keeps the sign. A shift that is negative or too long leaves only that."""

    def bitwise_right_shift_(self, other: _Operand) -> Tensor:
        """x >> y, which keeps the sign. A shift that is negative or too long leaves only that."""

    def bitwise_xor(self, other: _Operand) -> Tensor:
        """The bitwise `xor` of integers or bools."""

    def bitwise_xor_(self, other: _Operand) -> Tensor:
        """The bitwise `xor` of integers or bools."""

    def block_diag(self) -> Tensor:
        """A matrix with these along its diagonal, and zeros elsewhere. A vector counts as one
        row."""

    def bmm(self, mat2: Tensor) -> Tensor:
        """The products of two batches of as many matrices."""

    def bool(self, memory_format: Any = None) -> Tensor:
        """As bool."""

    def broadcast_to(self, size: _Dims, *more: builtins.int) -> Tensor:
        """A view that is broadcast to a size, in which -1 keeps one."""

    def byte(self, memory_format: Any = None) -> Tensor:
        """As uint8."""

    def cast(self, dtype: _types.dtype) -> Tensor:
        """x in another dtype. Reals are rounded toward 0."""

    def cat(self, dim: builtins.int | None = 0) -> Tensor:
        """The tensors end to end along dim."""

    def cauchy_(self, median: builtins.float = 0.0, sigma: builtins.float = 1.0, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with draws from the Cauchy distribution."""

    def cdist(self, x2: _Operand, p: _Operand | None = 2, by_matmul: builtins.bool | None = False) -> Tensor:
        """The p-norm of the difference of each row of x1 [..., m, k] and each of x2 [..., n, k], as
        [..., m, n]. `by_matmul` is for a p of 2: it is faster, and loses digits for rows that are
        close."""

    def ceil(self) -> Tensor:
        """Rounds up."""

    def ceil_(self) -> Tensor:
        """Rounds up."""

    def celu(self, alpha: _Operand | None = 1) -> Tensor:
        """x if that is positive, else alpha * (exp(x / alpha) - 1)."""

    def celu_(self, alpha: _Operand | None = 1) -> Tensor:
        """x if that is positive, else alpha * (exp(x / alpha) - 1)."""

    def channel_shuffle(self, groups: builtins.int) -> Tensor:
        """Interleaves the groups of channels of [n, channels, ...]."""

    def char(self, memory_format: Any = None) -> Tensor:
        """As int8."""

    def cholesky(self, upper: builtins.bool = False) -> Tensor:
        """The lower triangle L with L @ L^T = x, for symmetric positive-definite matrices. It reads
        only their lower triangle."""

    def cholesky_inverse(self, upper: builtins.bool = False) -> Tensor:
        """A matrix's inverse, from its Cholesky factor."""

    def cholesky_solve(self, factor: _Operand, upper: builtins.bool | None = False) -> Tensor:
        """The solution of A @ result = x, from the Cholesky factor of A."""

    def chunk(self, chunks: builtins.int, dim: builtins.int | None = 0) -> tuple[Tensor, ...]:
        """Views of up to so many parts along dim, as equal as they can be."""

    def clamp(self, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
        """min(max(x, min), max)."""

    def clamp_(self, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
        """min(max(x, min), max)."""

    def clamp_max(self, max: Any) -> Tensor:
        """Lowers what is above a bound to it."""

    def clamp_max_(self, max: Any) -> Tensor:
        """clamp_max, in place."""

    def clamp_min(self, min: Any) -> Tensor:
        """Raises what is below a bound to it."""

    def clamp_min_(self, min: Any) -> Tensor:
        """clamp_min, in place."""

    def clip(self, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
        """min(max(x, min), max)."""

    def clip_(self, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
        """min(max(x, min), max)."""

    def clip_coefficient(self, max_norm: _Operand | None = 1) -> Tensor:
        """The factor, in float64, that brings a norm down to max_norm: min(max_norm / (norm +
        1e-6), 1)."""

    def clone(self, *, memory_format: Any = None) -> Tensor:
        """A copy with its own storage."""

    def col2im(self, output_size: _Dims = None, kernel_size: _Dims = None, dilation: _Dims = None, padding: _Dims = None, stride: _Dims = None) -> Tensor:
        """The reverse of im2col: adds each column to its window of images of output_size. It is
        PyTorch's nn.functional.fold."""

    def concat(self, dim: builtins.int | None = 0) -> Tensor:
        """The tensors end to end along dim."""

    def concatenate(self, dim: builtins.int | None = 0) -> Tensor:
        """The tensors end to end along dim."""

    def conj(self) -> Tensor:
        """The tensor itself, since none is complex."""

    def conj_physical(self) -> Tensor:
        """The tensor itself, since none is complex."""

    def contiguous(self, memory_format: Any = None) -> Tensor:
        """The tensor itself if is_contiguous holds, and else such a copy."""

    def conv1d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: builtins.int | None = 1, same_padding: builtins.bool | None = False) -> Tensor:
        """The cross-correlation of x [batch, in, length] and weight [out, in / groups, k]."""

    def conv2d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: builtins.int | None = 1, same_padding: builtins.bool | None = False) -> Tensor:
        """The cross-correlation of x [batch, in, h, w] and weight [out, in / groups, kh, kw]."""

    def conv3d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: builtins.int | None = 1, same_padding: builtins.bool | None = False) -> Tensor:
        """conv2d with a depth: x [batch, in, d, h, w] and weight [out, in / groups, kd, kh, kw]."""

    def conv_transpose1d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: builtins.int | None = 1, dilation: _Dims = None) -> Tensor:
        """conv_transpose2d for x [batch, in, length] and weight [in, out / groups, k]."""

    def conv_transpose2d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: builtins.int | None = 1, dilation: _Dims = None) -> Tensor:
        """The transpose of conv2d, for weight [in, out / groups, kh, kw]."""

    def conv_transpose3d(self, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: builtins.int | None = 1, dilation: _Dims = None) -> Tensor:
        """conv_transpose2d with a depth: x [batch, in, d, h, w] and weight [in, out / groups, kd,
        kh, kw]."""

    def copy(self, source: _Operand) -> Tensor:
        """`source`, broadcast to the shape of x and cast to its dtype."""

    def copy_(self, other: Any = None, non_blocking: builtins.bool = False, *, src: Any = None) -> Tensor:
        """Overwrites it with another tensor, broadcast to its shape and cast to its dtype."""

    def copysign(self, other: _Operand) -> Tensor:
        """The magnitude of x with the sign of y."""

    def copysign_(self, other: _Operand) -> Tensor:
        """The magnitude of x with the sign of y."""

    def cos(self) -> Tensor:
        """The cosine."""

    def cos_(self) -> Tensor:
        """The cosine."""

    def cosh(self) -> Tensor:
        """The hyperbolic cosine."""

    def cosh_(self) -> Tensor:
        """The hyperbolic cosine."""

    def cosine_embedding_loss(self, input2: _Operand, target: _Operand, margin: _Operand | None = 0, reduction: str | None = 'mean') -> Tensor:
        """For the cosine of each pair of rows: 1 - that where the target is 1, and max(0, that -
        margin) where it is -1."""

    def cosine_similarity(self, x2: _Operand, dim: builtins.int | None = 1, eps: _Operand | None = 1e-08) -> Tensor:
        """The cosine of the angle between the vectors along dim. The two broadcast, and no norm
        counts as less than eps."""

    def count_nonzero(self, dim: _Dims = None, *more: builtins.int) -> Tensor:
        """How many elements over dim are not 0, as int64."""

    def cpu(self, memory_format: Any = None) -> Tensor:
        """On the CPU, where any tensor with data is."""

    def cross(self, other: Tensor, dim: builtins.int | None = None) -> Tensor:
        """The cross products along dim, or along the first dimension of size 3."""

    def cross_entropy(self, target: _Operand, weight: _Operand | None = None, ignore_index: builtins.int | None = -100, reduction: str | None = 'mean', label_smoothing: _Operand | None = 0) -> Tensor:
        """-log softmax(logits)[target], for logits [n, classes, ...]. The target holds class
        numbers or probabilities."""

    def ctc_loss(self, targets: _Operand, input_lengths: _Operand, target_lengths: _Operand, blank: builtins.int | None = 0, reduction: str | None = 'mean', zero_infinity: builtins.bool | None = False, through_softmax: builtins.bool | None = True) -> Tensor:
        """The CTC loss of log_probs [steps, n, classes], for targets [n, longest] or end to end. A
        mean divides each loss by its target's length. With through_softmax the gradient is
        PyTorch's, which is right once it has passed back through log_softmax. It has no second
        gradient."""

    def cuda(self, *args: Any, **kwargs: Any) -> Tensor:
        """Raises, since there is no GPU."""

    def cummax(self, dim: builtins.int) -> return_types.ValuesAndIndices:
        """The greatest element so far along dim, and its index."""

    def cummin(self, dim: builtins.int) -> return_types.ValuesAndIndices:
        """The least element so far along dim, and its index."""

    def cumprod(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """The running product along dim. Integers and bools give int64."""

    def cumprod_(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """The running product along dim. Integers and bools give int64."""

    def cumsum(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """The running sum along dim. Integers and bools give int64."""

    def cumsum_(self, dim: builtins.int, *, dtype: _types.dtype | None = None) -> Tensor:
        """The running sum along dim. Integers and bools give int64."""

    def deg2rad(self) -> Tensor:
        """Degrees as radians."""

    def deg2rad_(self) -> Tensor:
        """Degrees as radians."""

    def dequantize(self, type: str, dtype: _types.dtype | None = None) -> Tensor:
        """The values of the quantized blocks along the last dimension."""

    def det(self) -> Tensor:
        """The determinant of each square matrix."""

    def detach(self) -> Tensor:
        """A view with no history."""

    def diag(self, diagonal: builtins.int | None = 0) -> Tensor:
        """A vector as a diagonal matrix, or a copy of a matrix's diagonal."""

    def diag_embed(self, offset: builtins.int | None = 0, dim1: builtins.int | None = -2, dim2: builtins.int | None = -1) -> Tensor:
        """Matrices in dim1 and dim2 that have the last dimension of x on a diagonal, and zeros
        elsewhere."""

    def diagflat(self, offset: builtins.int = 0) -> Tensor:
        """A matrix with all of the elements on a diagonal."""

    def diagonal(self, offset: builtins.int | None = 0, dim1: builtins.int | None = 0, dim2: builtins.int | None = 1) -> Tensor:
        """A view of the diagonals of the matrices in dim1 and dim2, as its last dimension. A
        positive offset is above the main one."""

    def diagonal_scatter(self, src: Tensor, offset: builtins.int = 0, dim1: builtins.int = 0, dim2: builtins.int = 1) -> Tensor:
        """A copy in which `src` takes the place of what diagonal would view."""

    def diff(self, n: builtins.int = 1, dim: builtins.int = -1, prepend: Tensor | None = None, append: Tensor | None = None) -> Tensor:
        """The differences of neighbours along dim, taken n times over. For bools, whether they
        differ."""

    def digamma(self) -> Tensor:
        """The derivative of lgamma."""

    def digamma_(self) -> Tensor:
        """The derivative of lgamma."""

    def dist(self, other: Tensor, p: builtins.float = 2) -> Tensor:
        """The p-norm of the difference."""

    def div(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

    def div_(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """x / y. Integers give reals."""

    def divide(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

    def divide_(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """x / y. Integers give reals."""

    def dot(self, tensor: Tensor) -> Tensor:
        """The inner product of two vectors."""

    def double(self, memory_format: Any = None) -> Tensor:
        """As float64."""

    def dropout(self, p: _Operand | None = 0.5, training: builtins.bool | None = True, *, generator: Generator | None = None) -> Tensor:
        """In training, zeroes each element with probability p, and divides the rest by 1 - p."""

    def dropout2d(self, p: _Operand | None = 0.5, training: builtins.bool | None = True, *, generator: Generator | None = None) -> Tensor:
        """Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and
        the rest are divided by 1 - p."""

    def dropout2d_(self, p: _Operand | None = 0.5, training: builtins.bool | None = True, *, generator: Generator | None = None) -> Tensor:
        """Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and
        the rest are divided by 1 - p."""

    def dsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """tensor_split into equal parts along dimension 2."""

    def eigh(self, upper: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """The eigenvalues of symmetric matrices in ascending order, and their eigenvectors as
        columns. It reads only the lower triangle, or the upper."""

    def einsum(self, equation: str) -> Tensor:
        """The sum of products that an equation in Einstein's notation describes, such as ij,jk->ik.
        Operands are contracted from the left."""

    def elu(self, alpha: _Operand | None = 1) -> Tensor:
        """x if that is positive, else alpha * (exp(x) - 1)."""

    def elu_(self, alpha: _Operand | None = 1) -> Tensor:
        """x if that is positive, else alpha * (exp(x) - 1)."""

    def embedding(self, weight: _Operand, padding_idx: builtins.int | None = None, scale_grad_by_freq: builtins.bool | None = False) -> Tensor:
        """The rows of `weight` that x names."""

    def embedding_bag(self, weight: _Operand, offsets: _Operand, per_sample_weights: _Operand | None = None, mode: str | None = 'sum', padding_idx: builtins.int | None = -1) -> Tensor:
        """Combines the rows of `weight` that the vector x names, in bags that begin at `offsets`.
        Each row may first be scaled. An empty bag gives zeros, and row padding_idx, unless that is
        negative, does not count."""

    def eq(self, other: _Operand) -> Tensor:
        """x == y."""

    def eq_(self, other: _Operand) -> Tensor:
        """x == y."""

    def equal(self, other: Tensor) -> builtins.bool:
        """Whether the shapes and all elements are equal."""

    def erf(self) -> Tensor:
        """The error function."""

    def erf_(self) -> Tensor:
        """The error function."""

    def erfc(self) -> Tensor:
        """1 - erf(x), with all its digits."""

    def erfc_(self) -> Tensor:
        """1 - erf(x), with all its digits."""

    def erfinv(self) -> Tensor:
        """The inverse of erf."""

    def erfinv_(self) -> Tensor:
        """The inverse of erf."""

    def exp(self) -> Tensor:
        """e to the power x."""

    def exp2(self) -> Tensor:
        """2 to the power x."""

    def exp2_(self) -> Tensor:
        """2 to the power x."""

    def exp_(self) -> Tensor:
        """e to the power x."""

    def expand(self, size: _Dims, *more: builtins.int) -> Tensor:
        """A view that is broadcast to a size, in which -1 keeps one."""

    def expand_as(self, like: _Operand) -> Tensor:
        """A view that is broadcast to the shape of `like`."""

    def expm1(self) -> Tensor:
        """exp(x) - 1, with all its digits."""

    def expm1_(self) -> Tensor:
        """exp(x) - 1, with all its digits."""

    def exponential_(self, lambd: builtins.float = 1.0, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with draws from the exponential distribution of this rate."""

    def exponential_like(self, rate: _Operand | None = 1, *, generator: Generator | None = None) -> Tensor:
        """Draws from the exponential distribution with this rate, in the shape and dtype of `like`.
        None is 0."""

    def fill_(self, value: Any) -> Tensor:
        """Overwrites every element with a number, or with a tensor of rank 0."""

    def fill_diagonal_(self, fill_value: Any, wrap: builtins.bool = False) -> Tensor:
        """Overwrites the main diagonal. With `wrap`, it starts again in a tall matrix."""

    def fix(self) -> Tensor:
        """Rounds toward 0."""

    def fix_(self) -> Tensor:
        """Rounds toward 0."""

    def flatten(self, start_dim: builtins.int | None = 0, end_dim: builtins.int | None = -1) -> Tensor:
        """Merges the dimensions from start_dim to end_dim."""

    def flip(self, dims: _Dims, *more: builtins.int) -> Tensor:
        """A copy with the order along dims reversed."""

    def fliplr(self) -> Tensor:
        """flip along dimension 1."""

    def flipud(self) -> Tensor:
        """flip along dimension 0."""

    def float(self, memory_format: Any = None) -> Tensor:
        """As float32."""

    def float_power(self, exponent: Any) -> Tensor:
        """pow, in float64."""

    def floor(self) -> Tensor:
        """Rounds down."""

    def floor_(self) -> Tensor:
        """Rounds down."""

    def floor_divide(self, other: _Operand) -> Tensor:
        """x / y, rounded down."""

    def floor_divide_(self, other: _Operand) -> Tensor:
        """x / y, rounded down."""

    def fmax(self, other: _Operand) -> Tensor:
        """The greater of x and y, or the other where one is NaN."""

    def fmin(self, other: _Operand) -> Tensor:
        """The lesser of x and y, or the other where one is NaN."""

    def fmod(self, other: _Operand) -> Tensor:
        """What trunc_divide leaves, which has the sign of x."""

    def fmod_(self, other: _Operand) -> Tensor:
        """What trunc_divide leaves, which has the sign of x."""

    def frac(self) -> Tensor:
        """x less its whole part, which keeps the sign."""

    def frac_(self) -> Tensor:
        """x less its whole part, which keeps the sign."""

    def full_like(self, value: _Operand) -> Tensor:
        """`value`, in the shape and dtype of `like`."""

    def gather(self, dim: builtins.int, index: _Operand) -> Tensor:
        """For dim 1, result[i][j] = x[i][index[i][j]]."""

    def gaussian_nll_loss(self, target: _Operand, var: _Operand, full: builtins.bool | None = False, eps: _Operand | None = 1e-06, reduction: str | None = 'mean') -> Tensor:
        """The negative log-likelihood of targets, for normal distributions with means x and
        variances of at least eps. `full` adds the constant term."""

    def ge(self, other: _Operand) -> Tensor:
        """x >= y."""

    def ge_(self, other: _Operand) -> Tensor:
        """x >= y."""

    def gelu(self, approximate: str | None = 'none') -> Tensor:
        """x times the normal distribution's function of x."""

    def gelu_(self, approximate: str | None = 'none') -> Tensor:
        """x times the normal distribution's function of x."""

    def geometric_(self, p: builtins.float, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with the numbers of trials that a first success takes, at this chance."""

    def ger(self, vec2: _Operand) -> Tensor:
        """The matrix of each element of one vector times each of another."""

    def glu(self, dim: builtins.int | None = -1) -> Tensor:
        """The gated linear unit: the first half of x along dim, times the sigmoid of the second."""

    def greater(self, other: _Operand) -> Tensor:
        """x > y."""

    def greater_(self, other: _Operand) -> Tensor:
        """x > y."""

    def greater_equal(self, other: _Operand) -> Tensor:
        """x >= y."""

    def greater_equal_(self, other: _Operand) -> Tensor:
        """x >= y."""

    def grid_sample(self, grid: _Operand, mode: str | None = 'bilinear', padding_mode: str | None = 'zeros', align_corners: builtins.bool | None = False) -> Tensor:
        """Samples x [n, channels, h, w] at the points of grid [n, rows, columns, 2], each an x and
        a y from -1 to 1; or likewise volumes. It has no second gradient."""

    def group_norm(self, num_groups: builtins.int, weight: _Operand | None = None, bias: _Operand | None = None, eps: _Operand | None = 1e-05) -> Tensor:
        """Normalises each group of channels in each sample of [batch, channels, ...]."""

    def grouped_mm(self, other: _Operand, offs: _Operand | None = None) -> Tensor:
        """A product for each group, as a mixture of experts needs. An operand of rank 3 has a
        matrix per group, and one of rank 2 is cut where `offs` says each group ends: x by rows, y
        by columns, and if both are, along the sum. What lies past the last group gives zeros."""

    def gru(self, hidden: _Operand | None = None, weights: Sequence[Tensor | None] | None = None, dropout: _Operand | None = 0, training: builtins.bool | None = False, bidirectional: builtins.bool | None = False, batch_first: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """A stack of GRU layers, with four weights for each layer and direction."""

    def gru_cell(self, hidden: _Operand | None = None, input_weight: _Operand | None = None, hidden_weight: _Operand | None = None, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None) -> Tensor:
        """One step of a GRU."""

    def gt(self, other: _Operand) -> Tensor:
        """x > y."""

    def gt_(self, other: _Operand) -> Tensor:
        """x > y."""

    def gumbel_softmax(self, tau: _Operand | None = 1, hard: builtins.bool | None = False, dim: builtins.int | None = -1, *, generator: Generator | None = None) -> Tensor:
        """A draw from the Gumbel-softmax distribution with temperature tau. If `hard` it is
        one-hot, and has the soft draw's gradient."""

    def half(self, memory_format: Any = None) -> Tensor:
        """As float16."""

    def hardshrink(self, lambd: _Operand | None = 0.5) -> Tensor:
        """0 where |x| is at most lambd, and else x."""

    def hardsigmoid(self) -> Tensor:
        """clamp(x + 3, 0, 6) / 6."""

    def hardsigmoid_(self) -> Tensor:
        """clamp(x + 3, 0, 6) / 6."""

    def hardswish(self) -> Tensor:
        """x * hardsigmoid(x)."""

    def hardswish_(self) -> Tensor:
        """x * hardsigmoid(x)."""

    def hardtanh(self, min_val: _Operand | None = -1, max_val: _Operand | None = 1) -> Tensor:
        """Clamps each element to the range from min_val to max_val."""

    def hardtanh_(self, min_val: _Operand | None = -1, max_val: _Operand | None = 1) -> Tensor:
        """Clamps each element to the range from min_val to max_val."""

    def heaviside(self, values: _Operand) -> Tensor:
        """0 where x is negative, 1 where it is positive, and `values` where it is 0."""

    def heaviside_(self, *args: Any, **kwargs: Any) -> Any:
        """heaviside, in place."""

    def hinge_embedding_loss(self, target: _Operand, margin: _Operand | None = 1, reduction: str | None = 'mean') -> Tensor:
        """x where the target is 1, and max(0, margin - x) where it is -1."""

    def histc(self, bins: builtins.int | None = 100, min: _Operand | None = 0, max: _Operand | None = 0) -> Tensor:
        """How many elements fall into each of so many equal bins from min to max, in the dtype of
        x. Equal bounds mean the least and greatest element."""

    def hsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """tensor_split into equal parts along dimension 1, or along a vector."""

    def hstack(self) -> Tensor:
        """Joins vectors end to end, and other tensors along dimension 1."""

    def huber_loss(self, target: _Operand, reduction: str | None = 'mean', delta: _Operand | None = 1, weight: _Operand | None = None) -> Tensor:
        """Half the squared difference up to delta, and growing in a line from there."""

    def hypot(self, other: _Operand) -> Tensor:
        """sqrt(x * x + y * y), with no overflow."""

    def hypot_(self, other: _Operand) -> Tensor:
        """sqrt(x * x + y * y), with no overflow."""

    def im2col(self, kernel_size: _Dims = None, dilation: _Dims = None, padding: _Dims = None, stride: _Dims = None) -> Tensor:
        """The windows of [batch, channels, h, w] as columns: [batch, channels * kh * kw, windows].
        It is PyTorch's nn.functional.unfold."""

    def index(self, indices: Sequence[Tensor | None] | None = None) -> Tensor:
        """NumPy's indexing by tensors of indices and by masks."""

    def index_add(self, dim: builtins.int, index: _Operand, source: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x with alpha times each entry of `source` along dim added to the entry that `index` names
        for it."""

    def index_add_(self, dim: builtins.int, index: _Operand, source: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x with alpha times each entry of `source` along dim added to the entry that `index` names
        for it."""

    def index_copy(self, dim: builtins.int, index: _Operand, source: _Operand) -> Tensor:
        """x with the entries `index` along dim replaced by those of `source`."""

    def index_copy_(self, dim: builtins.int, index: _Operand, source: _Operand) -> Tensor:
        """x with the entries `index` along dim replaced by those of `source`."""

    def index_fill(self, dim: builtins.int, index: _Operand, value: _Operand) -> Tensor:
        """x with `value`, of rank 0, in the entries `index` along dim."""

    def index_fill_(self, dim: builtins.int, index: _Operand, value: _Operand) -> Tensor:
        """x with `value`, of rank 0, in the entries `index` along dim."""

    def index_put(self, indices: Sequence[Tensor | None], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """x with `values` written to the elements that `index` would read, or added to them."""

    def index_put_(self, indices: Sequence[Tensor | None], values: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """x with `values` written to the elements that `index` would read, or added to them."""

    def index_reduce(self, dim: builtins.int, index: Tensor, source: Tensor, reduce: str, *, include_self: builtins.bool = True) -> Tensor:
        """As index_add, with another way to combine: "prod", "mean", "amax" or "amin"."""

    def index_reduce_(self, *args: Any, **kwargs: Any) -> Any:
        """index_reduce, in place."""

    def index_select(self, dim: builtins.int, index: Tensor) -> Tensor:
        """The entries `index` along dim."""

    def inner(self, other: Tensor) -> Tensor:
        """The sum of products over the last dimension of each."""

    def instance_norm(self, running_mean: _Operand | None = None, running_var: _Operand | None = None, weight: _Operand | None = None, bias: _Operand | None = None, use_input_stats: builtins.bool | None = True, momentum: _Operand | None = 0.1, eps: _Operand | None = 1e-05) -> Tensor:
        """Normalises each channel of each sample of x [batch, channels, ...] by its own statistics,
        and moves the running ones toward their mean over the batch. Without use_input_stats it uses
        the running ones."""

    def int(self, memory_format: Any = None) -> Tensor:
        """As int32."""

    def interpolate(self, size: _Dims = None, scale_height: _Operand | None = 0, scale_width: _Operand | None = 0, mode: str | None = 'nearest', align_corners: builtins.bool | None = False, antialias: builtins.bool | None = False) -> Tensor:
        """Resizes [batch, channels, h, w], which holds reals or uint8 pixels."""

    def inverse(self) -> Tensor:
        """The inverse of each square matrix. It fails for a singular one."""

    def is_complex(self) -> builtins.bool:
        """Never."""

    def is_conj(self) -> builtins.bool:
        """Never: no view conjugates."""

    def is_contiguous(self, memory_format: Any = None) -> builtins.bool:
        """Whether the elements lie with no gaps, in row-major order or in that of the format."""

    def is_floating_point(self) -> builtins.bool:
        """Whether the dtype is floating."""

    def is_neg(self) -> builtins.bool:
        """Never: no view negates."""

    def is_nonzero(self) -> builtins.bool:
        """Whether the one element is not 0."""

    def is_pinned(self) -> builtins.bool:
        """Never: pinning serves only a GPU."""

    def is_same_size(self, other: Tensor) -> builtins.bool:
        """Whether the shapes are equal."""

    def is_set_to(self, tensor: Tensor) -> builtins.bool:
        """Whether both are the same view of one storage."""

    def is_signed(self) -> builtins.bool:
        """Whether the dtype has negative numbers."""

    def isclose(self, other: _Operand, rtol: _Operand | None = 1e-05, atol: _Operand | None = 1e-08, equal_nan: builtins.bool | None = False) -> Tensor:
        """Whether |x - y| <= atol + rtol * |y|, for each pair of elements. An infinity is close
        only to itself, and a NaN to a NaN only with equal_nan."""

    def isfinite(self) -> Tensor:
        """Whether each element is neither infinite nor NaN."""

    def isin(self, test_elements: _Operand, assume_unique: builtins.bool | None = False, invert: builtins.bool | None = False) -> Tensor:
        """Whether each of `elements` is among test_elements; or with `invert`, whether it is
        not."""

    def isinf(self) -> Tensor:
        """Whether each element is infinite."""

    def isnan(self) -> Tensor:
        """Whether each element is NaN."""

    def isneginf(self) -> Tensor:
        """Whether each element is minus infinity."""

    def isposinf(self) -> Tensor:
        """Whether each element is infinity."""

    def isreal(self) -> Tensor:
        """True, for each element."""

    def kl_div(self, target: _Operand, reduction: str | None = 'mean', log_target: builtins.bool | None = False) -> Tensor:
        """The Kullback-Leibler divergence target * (log(target) - x), where x holds
        log-probabilities; with log_target, so does the target."""

    def kron(self, other: _Operand) -> Tensor:
        """The Kronecker product: a copy of y for each element of x, times that."""

    def kthvalue(self, k: builtins.int, dim: builtins.int = -1, keepdim: builtins.bool = False) -> return_types.ValuesAndIndices:
        """The k-th smallest element along dim, counting from 1, and its index."""

    def l1_loss(self, target: _Operand, reduction: str | None = 'mean', weight: _Operand | None = None) -> Tensor:
        """The absolute difference."""

    def layer_norm(self, normalized_shape: _Dims = None, weight: _Operand | None = None, bias: _Operand | None = None, eps: _Operand | None = 1e-05) -> Tensor:
        """Gives the last dimensions mean 0 and variance 1, and then applies the weight and the
        bias."""

    def ldexp(self, other: _Operand) -> Tensor:
        """x times 2 to the power y."""

    def ldexp_(self, *args: Any, **kwargs: Any) -> Any:
        """ldexp, in place."""

    def le(self, other: _Operand) -> Tensor:
        """x <= y."""

    def le_(self, other: _Operand) -> Tensor:
        """x <= y."""

    def leaky_relu(self, negative_slope: _Operand | None = 0.01) -> Tensor:
        """x if that is positive, else negative_slope * x."""

    def leaky_relu_(self, negative_slope: _Operand | None = 0.01) -> Tensor:
        """x if that is positive, else negative_slope * x."""

    def lerp(self, end: _Operand, weight: _Operand) -> Tensor:
        """x + weight * (end - x): linear interpolation."""

    def lerp_(self, end: _Operand, weight: _Operand) -> Tensor:
        """x + weight * (end - x): linear interpolation."""

    def less(self, other: _Operand) -> Tensor:
        """x < y."""

    def less_(self, other: _Operand) -> Tensor:
        """x < y."""

    def less_equal(self, other: _Operand) -> Tensor:
        """x <= y."""

    def less_equal_(self, other: _Operand) -> Tensor:
        """x <= y."""

    def lgamma(self) -> Tensor:
        """The logarithm of the gamma function's magnitude."""

    def lgamma_(self) -> Tensor:
        """The logarithm of the gamma function's magnitude."""

    def linear(self, weight: _Operand, bias: _Operand | None = None) -> Tensor:
        """x @ weight^T + bias."""

    def linear_cross_entropy(self, linear_weight: _Operand, target: _Operand, linear_bias: _Operand | None = None, weight: _Operand | None = None, ignore_index: builtins.int | None = -100, label_smoothing: _Operand | None = 0, reduction: str | None = 'mean') -> Tensor:
        """The cross-entropy of a linear layer's logits, which it never holds whole."""

    def linear_scan(self, terms: _Operand | None = None, dim: builtins.int | None = -1, reverse: builtins.bool | None = False) -> Tensor:
        """The recurrence h[i] = x[i] * h[i - 1] + terms[i] along dim, from h[0] = terms[0]. With no
        terms it is the running product. `reverse` starts at the end."""

    def local_response_norm(self, size: builtins.int, alpha: _Operand | None = 0.0001, beta: _Operand | None = 0.75, k: _Operand | None = 1) -> Tensor:
        """x / (k + alpha * the mean square over `size` neighbouring channels) ^ beta, for [batch,
        channels, ...]."""

    def log(self) -> Tensor:
        """The natural logarithm."""

    def log10(self) -> Tensor:
        """The logarithm to base 10."""

    def log10_(self) -> Tensor:
        """The logarithm to base 10."""

    def log1p(self) -> Tensor:
        """log(1 + x), with all its digits."""

    def log1p_(self) -> Tensor:
        """log(1 + x), with all its digits."""

    def log2(self) -> Tensor:
        """The logarithm to base 2."""

    def log2_(self) -> Tensor:
        """The logarithm to base 2."""

    def log_(self) -> Tensor:
        """The natural logarithm."""

    def log_normal_(self, mean: builtins.float = 1.0, std: builtins.float = 2.0, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with draws whose logarithm is normal."""

    def log_softmax(self, dim: builtins.int, dtype: _types.dtype | None = None) -> Tensor:
        """The logarithm of softmax."""

    def logaddexp(self, other: _Operand) -> Tensor:
        """log(exp(x) + exp(y)), with no overflow."""

    def logdet(self) -> Tensor:
        """The logarithm of each square matrix's determinant; NaN if that is negative."""

    def logical_and(self, other: _Operand) -> Tensor:
        """The logical `and`, as bool. Any element but 0 counts as true."""

    def logical_and_(self, other: _Operand) -> Tensor:
        """The logical `and`, as bool. Any element but 0 counts as true."""

    def logical_not(self) -> Tensor:
        """The logical `not`, as bool. Any element but 0 counts as true."""

    def logical_not_(self) -> Tensor:
        """The logical `not`, as bool. Any element but 0 counts as true."""

    def logical_or(self, other: _Operand) -> Tensor:
        """The logical `or`, as bool. Any element but 0 counts as true."""

    def logical_or_(self, other: _Operand) -> Tensor:
        """The logical `or`, as bool. Any element but 0 counts as true."""

    def logical_xor(self, other: _Operand) -> Tensor:
        """The logical `xor`, as bool. Any element but 0 counts as true."""

    def logical_xor_(self, other: _Operand) -> Tensor:
        """The logical `xor`, as bool. Any element but 0 counts as true."""

    def logit(self, eps: _Operand | None = None) -> Tensor:
        """log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first clamped to the
        range from eps to 1 - eps."""

    def logit_(self, eps: _Operand | None = None) -> Tensor:
        """log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first clamped to the
        range from eps to 1 - eps."""

    def logsigmoid(self) -> Tensor:
        """log(sigmoid(x))."""

    def logsigmoid_(self) -> Tensor:
        """log(sigmoid(x))."""

    def logsumexp(self, dim: _Dims = None, keepdim: builtins.bool | None = False) -> Tensor:
        """log(sum(exp(x))) over dim, with no overflow."""

    def long(self, memory_format: Any = None) -> Tensor:
        """As int64."""

    def lora(self, input: _Operand, lora_a: _Operand, lora_b: _Operand, scale: _Operand | None = 1, dropout_p: _Operand | None = 0, training: builtins.bool | None = True) -> Tensor:
        """Adds a low-rank correction to `base`, the output of a frozen layer for x: base +
        linear(scale * linear(dropout(x), lora_a), lora_b)."""

    def lora_merged_weight(self, lora_a: _Operand, lora_b: _Operand, scale: _Operand | None = 1) -> Tensor:
        """A weight with its low-rank correction folded in: weight + scale * lora_b @ lora_a, in the
        weight's dtype."""

    def lstm(self, hidden: _Operand | None = None, cell: _Operand | None = None, weights: Sequence[Tensor | None] | None = None, dropout: _Operand | None = 0, training: builtins.bool | None = False, bidirectional: builtins.bool | None = False, batch_first: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """A stack of LSTM layers, with four weights for each layer and direction."""

    def lstm_cell(self, hidden: _Operand | None = None, cell: _Operand | None = None, input_weight: _Operand | None = None, hidden_weight: _Operand | None = None, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None) -> tuple[Tensor, ...]:
        """One step of an LSTM."""

    def lt(self, other: _Operand) -> Tensor:
        """x < y."""

    def lt_(self, other: _Operand) -> Tensor:
        """x < y."""

    def margin_ranking_loss(self, input2: _Operand, target: _Operand, margin: _Operand | None = 0, reduction: str | None = 'mean') -> Tensor:
        """max(0, margin - target * (input1 - input2)), for targets of 1 or -1."""

    def masked_fill(self, mask: _Operand, value: _Operand) -> Tensor:
        """x, with `value` where the bool mask is true."""

    def masked_fill_(self, mask: _Operand, value: _Operand) -> Tensor:
        """x, with `value` where the bool mask is true."""

    def masked_scatter(self, mask: _Operand, source: _Operand) -> Tensor:
        """x with the first elements of `source`, in row-major order, where the bool mask is true. x
        and the mask broadcast."""

    def masked_scatter_(self, mask: _Operand, source: _Operand) -> Tensor:
        """x with the first elements of `source`, in row-major order, where the bool mask is true. x
        and the mask broadcast."""

    def masked_select(self, mask: _Operand) -> Tensor:
        """The elements of x where the bool mask is true, as a vector in row-major order. The two
        broadcast."""

    def matmul(self, other: _Operand) -> Tensor:
        """The matrix product. Leading dimensions broadcast, and a vector counts as a row or a
        column."""

    def matrix_norm(self, ord: _Operand | None = 2, nuclear: builtins.bool | None = False) -> Tensor:
        """A norm of the matrices in the last two dimensions. An order of 1 or infinity gives the
        greatest sum of magnitudes in a column or a row, and 2 the greatest singular value; their
        negatives give the least. `nuclear` sums the singular values instead."""

    def matrix_power(self, n: builtins.int) -> Tensor:
        """Each square matrix to the power n. A negative power is that of the inverse."""

    def max(self, dim: Any = None, keepdim: builtins.bool = False, *, other: Any = None) -> Any:
        """The greatest element; or that along dim, with its index; or with a tensor, maximum."""

    def max_along(self, dim: builtins.int, keepdim: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """The greatest element along dim, and its index."""

    def max_pool1d(self, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: builtins.bool | None = False) -> Tensor:
        """The greatest element of each window of [batch, channels, length]."""

    def max_pool2d(self, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """The greatest element of each window of [batch, channels, h, w]."""

    def max_pool2d_with_indices(self, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """max_pool2d, and each winner's int64 index in its plane."""

    def max_pool3d(self, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: builtins.bool | None = False) -> Tensor:
        """The greatest element of each window of a volume."""

    def max_pool3d_with_indices(self, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """max_pool3d, and each winner's int64 index in its volume."""

    def maximum(self, other: _Operand) -> Tensor:
        """The greater of x and y; NaN if either is."""

    def maximum_(self, other: _Operand) -> Tensor:
        """The greater of x and y; NaN if either is."""

    def mean(self, dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The mean over dim."""

    def median(self, dim: builtins.int | None = None, keepdim: builtins.bool = False) -> Any:
        """The middle element, or the lower of two; along a dimension, with its index."""

    def median_along(self, dim: builtins.int | None = -1, keepdim: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """The middle element along dim, or the lower of two, and its index. It is NaN if any is."""

    def min(self, dim: Any = None, keepdim: builtins.bool = False, *, other: Any = None) -> Any:
        """The least element; or that along dim, with its index; or with a tensor, minimum."""

    def min_along(self, dim: builtins.int, keepdim: builtins.bool | None = False) -> tuple[Tensor, ...]:
        """The least element along dim, and its index."""

    def minimum(self, other: _Operand) -> Tensor:
        """The lesser of x and y; NaN if either is."""

    def minimum_(self, other: _Operand) -> Tensor:
        """The lesser of x and y; NaN if either is."""

    def mish(self) -> Tensor:
        """x * tanh(softplus(x))."""

    def mish_(self) -> Tensor:
        """x * tanh(softplus(x))."""

    def mm(self, mat2: Tensor) -> Tensor:
        """The product of two matrices."""

    def moveaxis(self, source: _Dims = None, destination: _Dims = None) -> Tensor:
        """A view in which the dimensions `source` stand at `destination`, and the others keep their
        order."""

    def movedim(self, source: _Dims = None, destination: _Dims = None) -> Tensor:
        """A view in which the dimensions `source` stand at `destination`, and the others keep their
        order."""

    def mse_loss(self, target: _Operand, reduction: str | None = 'mean', weight: _Operand | None = None) -> Tensor:
        """The squared difference."""

    def msort(self) -> Tensor:
        """Sorted along the first dimension."""

    def mul(self, other: _Operand) -> Tensor:
        """x * y."""

    def mul_(self, other: _Operand) -> Tensor:
        """x * y."""

    def multi_head_attention(self, key: _Operand, value: _Operand, in_proj_weight: _Operand | None = None, in_proj_bias: _Operand | None = None, allowed: _Operand | None = None, key_padding_mask: _Operand | None = None, num_heads: builtins.int | None = None, dropout_p: _Operand | None = 0, batch_first: builtins.bool | None = True, is_causal: builtins.bool | None = False) -> Tensor:
        """Attention with several heads, before the output projection. Each of query, key and value
        is [..., length, width], or without batch_first [length, batch, width]. in_proj_weight, [3 *
        width, width], projects them first if it is given. `allowed` is true where a query may see a
        key, and key_padding_mask, [..., keys], where none may; either may hold reals to add to the
        scores instead."""

    def multi_head_attention_with_weights(self, key: _Operand, value: _Operand, in_proj_weight: _Operand | None = None, in_proj_bias: _Operand | None = None, allowed: _Operand | None = None, key_padding_mask: _Operand | None = None, num_heads: builtins.int | None = None, dropout_p: _Operand | None = 0, batch_first: builtins.bool | None = True) -> tuple[Tensor, ...]:
        """As multi_head_attention, and also gives the attention weights, [..., heads, queries,
        keys], which the other never holds."""

    def multi_margin_loss(self, target: _Operand, weight: _Operand | None = None, p: builtins.int | None = 1, margin: _Operand | None = 1, reduction: str | None = 'mean') -> Tensor:
        """For scores [n, classes]: the sum over the other classes of max(0, margin - the target's
        score + theirs) ^ p, over the number of classes, times the target's weight."""

    def multilabel_soft_margin_loss(self, target: _Operand, weight: _Operand | None = None, reduction: str | None = 'mean') -> Tensor:
        """The binary cross-entropy of logits, weighted, and averaged over the last dimension."""

    def multinomial(self, num_samples: builtins.int, replacement: builtins.bool | None = False, *, generator: Generator | None = None) -> Tensor:
        """Draws int64 indices from each row of weights, in proportion."""

    def multiply(self, other: _Operand) -> Tensor:
        """x * y."""

    def multiply_(self, other: _Operand) -> Tensor:
        """x * y."""

    def mv(self, vec: Tensor) -> Tensor:
        """The product of a matrix and a vector."""

    def nan_to_num(self, nan: _Operand | None = 0, posinf: _Operand | None = None, neginf: _Operand | None = None) -> Tensor:
        """x with numbers in place of NaN and the infinities. For those, a NaN means the dtype's
        largest and lowest."""

    def nan_to_num_(self, nan: _Operand | None = 0, posinf: _Operand | None = None, neginf: _Operand | None = None) -> Tensor:
        """x with numbers in place of NaN and the infinities. For those, a NaN means the dtype's
        largest and lowest."""

    def nanmean(self, dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The mean over dim of the elements that are not NaN."""

    def nanquantile(self, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear') -> Tensor:
        """As quantile, and leaves NaN out."""

    def nansum(self, dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The sum over dim, in which NaN counts as 0."""

    def narrow(self, dim: builtins.int, start: builtins.int, length: builtins.int) -> Tensor:
        """A view of `length` entries from `start` along dim."""

    def ne(self, other: _Operand) -> Tensor:
        """x != y."""

    def ne_(self, other: _Operand) -> Tensor:
        """x != y."""

    def neg(self) -> Tensor:
        """-x."""

    def neg_(self) -> Tensor:
        """-x."""

    def negative(self) -> Tensor:
        """-x."""

    def negative_(self) -> Tensor:
        """-x."""

    def nelement(self) -> builtins.int:
        """The number of elements."""

    def new(self, *data: Any, device: Any = None) -> Tensor:
        """A tensor of this one's dtype, from sizes or from data."""

    def new_empty(self, *sizes: Any, **keywords: Any) -> Tensor:
        """empty, by default with this tensor's dtype and device."""

    def new_empty_strided(self, size: Sequence[builtins.int], stride: Sequence[builtins.int], **keywords: Any) -> Tensor:
        """empty_strided, by default with this tensor's dtype and device."""

    def new_full(self, size: Sequence[builtins.int], fill_value: Any, **keywords: Any) -> Tensor:
        """full, by default with this tensor's dtype and device."""

    def new_ones(self, *sizes: Any, **keywords: Any) -> Tensor:
        """ones, by default with this tensor's dtype and device."""

    def new_tensor(self, data: Any, **keywords: Any) -> Tensor:
        """tensor, by default with this tensor's dtype and device."""

    def new_zeros(self, *sizes: Any, **keywords: Any) -> Tensor:
        """zeros, by default with this tensor's dtype and device."""

    def newton_schulz(self, steps: builtins.int | None = 5, a: _Operand | None = 3.4445, b: _Operand | None = -4.775, c: _Operand | None = 2.0315, eps: _Operand | None = 1e-07) -> Tensor:
        """Brings a matrix near to the closest orthogonal one, by so many steps of X = a X + (b G +
        c G G) X with G = X X^T, as the Muon optimizer does."""

    def nll_loss(self, target: _Operand, weight: _Operand | None = None, ignore_index: builtins.int | None = -100, reduction: str | None = 'mean') -> Tensor:
        """-x[target], for log-probabilities [n, classes, ...]."""

    def nonzero(self, *, as_tuple: builtins.bool = False) -> Any:
        """int64 [n, rank]: the index of each element that is not 0."""

    def norm(self, p: Any = 'fro', dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The p-norm of the elements over dim, or with "nuc" the nuclear norm of matrices."""

    def normal_(self, mean: builtins.float = 0.0, std: builtins.float = 1.0, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with normal draws."""

    def normal_like(self, mean: _Operand | None = 0, std: _Operand | None = 1, *, generator: Generator | None = None) -> Tensor:
        """Normal draws with this mean and standard deviation, in the shape and dtype of `like`."""

    def normalize(self, p: _Operand | None = 2, dim: _Dims = 1, eps: _Operand | None = 1e-12, *, generator: Generator | None = None) -> Tensor:
        """x / max(the p-norm of x over dim, eps)."""

    def not_equal(self, other: _Operand) -> Tensor:
        """x != y."""

    def not_equal_(self, other: _Operand) -> Tensor:
        """x != y."""

    def one_hot(self, num_classes: builtins.int | None = -1) -> Tensor:
        """int64 rows with a 1 at each class's index."""

    def ones_like(self) -> Tensor:
        """Ones, in the shape and dtype of `like`."""

    def orthogonal_like(self, gain: _Operand | None = 1, *, generator: Generator | None = None) -> Tensor:
        """A random matrix with orthonormal rows or columns, times the gain, in the shape and dtype
        of `like`, whose later dimensions count as one."""

    def outer(self, vec2: _Operand) -> Tensor:
        """The matrix of each element of one vector times each of another."""

    def pad(self, pad: _Dims, mode: str | None = 'constant', value: _Operand | None = 0) -> Tensor:
        """A copy with more entries before and after: a pair of amounts for the last dimension, then
        for the one before it, and so on."""

    def pad_sequence(self, padding_value: _Operand | None = 0, batch_first: builtins.bool | None = False, padding_side: str | None = 'right') -> Tensor:
        """Pads sequences [length, ...] to the longest one's length, and stacks them as [longest,
        count, ...], or with batch_first as [count, longest, ...]."""

    def pairwise_distance(self, x2: _Operand, p: _Operand | None = 2, eps: _Operand | None = 1e-06, keepdim: builtins.bool | None = False) -> Tensor:
        """The p-norm of x1 - x2 + eps along the last dimension."""

    def permute(self, dims: _Dims, *more: builtins.int) -> Tensor:
        """A view whose dimension i is dims[i] of x."""

    def pin_memory(self) -> Tensor:
        """The tensor itself: pinning serves only a GPU."""

    def pinv(self, atol: _Operand | None = 0, rtol: _Operand | None = None) -> Tensor:
        """The pseudoinverse. Singular values up to max(atol, rtol * the greatest) count as 0. An
        rtol of NaN means 0 if there is an atol, and else the dtype's precision times the longer
        side."""

    def pinverse(self, rcond: builtins.float = 1e-15) -> Tensor:
        """The pseudoinverse. Singular values up to rcond times the greatest count as 0."""

    def pixel_shuffle(self, upscale_factor: builtins.int) -> Tensor:
        """Rearranges [..., channels * r * r, h, w] as [..., channels, h * r, w * r], where r is the
        factor."""

    def pixel_unshuffle(self, downscale_factor: builtins.int) -> Tensor:
        """The inverse of pixel_shuffle."""

    def poisson_nll_loss(self, target: _Operand, log_input: builtins.bool | None = True, full: builtins.bool | None = False, eps: _Operand | None = 1e-08, reduction: str | None = 'mean') -> Tensor:
        """The negative log-likelihood of Poisson counts, for rates x or with log_input their
        logarithms. `full` adds Stirling's term for log(target!)."""

    def polygamma(self, n: builtins.int) -> Tensor:
        """Derivative number n of digamma."""

    def polygamma_(self, n: builtins.int) -> Tensor:
        """Derivative number n of digamma."""

    def positive(self) -> Tensor:
        """The tensor itself."""

    def pow(self, exponent: _Operand) -> Tensor:
        """x to a power."""

    def pow_(self, exponent: _Operand) -> Tensor:
        """x to a power."""

    def prelu(self, weight: _Operand) -> Tensor:
        """x if that is positive, else weight * x. There is one weight, or one for each channel of
        [n, channels, ...]."""

    def prod(self, dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The product over dim. Integers and bools give int64."""

    def put(self, index: Tensor, source: Tensor, accumulate: builtins.bool = False) -> Tensor:
        """A copy with `source` written or added at these positions in row-major order."""

    def put_(self, *args: Any, **kwargs: Any) -> Any:
        """put, in place."""

    def qr(self, some: builtins.bool = True) -> return_types.linalg_qr:
        """linalg.qr, which is complete unless `some`."""

    def quantile(self, q: Any, dim: builtins.int | None = None, keepdim: builtins.bool = False, *, interpolation: str = 'linear') -> Tensor:
        """The quantiles q, from 0 to 1, of all elements or along dim."""

    def quantize(self, type: str) -> Tensor:
        """Blocks of q8_0 or q4_0 along the last dimension, as uint8."""

    def quantized_embedding(self, weight: _Operand, type: str, dtype: _types.dtype | None = None) -> Tensor:
        """embedding, with a frozen table [rows, bytes] of quantized blocks of this type."""

    def quantized_linear(self, weight: _Operand, bias: _Operand | None = None, type: str | None = None) -> Tensor:
        """linear, with a frozen weight [out, bytes] of quantized blocks of this type."""

    def rad2deg(self) -> Tensor:
        """Radians as degrees."""

    def rad2deg_(self) -> Tensor:
        """Radians as degrees."""

    def rand_like(self, *, generator: Generator | None = None) -> Tensor:
        """Uniform draws from [0, 1), in the shape and dtype of `like`."""

    def randn_like(self, *, generator: Generator | None = None) -> Tensor:
        """Standard normal draws, in the shape and dtype of `like`."""

    def random_(self, low: builtins.int | None = None, to: builtins.int | None = None, *, generator: Generator | None = None) -> Tensor:
        """Overwrites it with whole numbers below a bound, or from one and below another. With
        neither, they are any from 0 on that the dtype holds."""

    def ravel(self) -> Tensor:
        """As a contiguous vector."""

    def reciprocal(self) -> Tensor:
        """1 / x."""

    def reciprocal_(self) -> Tensor:
        """1 / x."""

    def reduce_as(self, like: _Operand) -> Tensor:
        """Sums x down to the shape of `like`: the reverse of broadcasting."""

    def relu(self) -> Tensor:
        """max(x, 0)."""

    def relu6(self) -> Tensor:
        """Clamps each element to the range from 0 to 6."""

    def relu6_(self) -> Tensor:
        """Clamps each element to the range from 0 to 6."""

    def relu_(self) -> Tensor:
        """max(x, 0)."""

    def remainder(self, other: _Operand) -> Tensor:
        """What floor_divide leaves, which has the sign of y."""

    def remainder_(self, other: _Operand) -> Tensor:
        """What floor_divide leaves, which has the sign of y."""

    def renorm(self, p: _Operand | None = 2, dim: builtins.int | None = 0, maxnorm: _Operand | None = 1) -> Tensor:
        """Scales each entry along dim down, where its p-norm is above maxnorm."""

    def renorm_(self, p: _Operand | None = 2, dim: builtins.int | None = 0, maxnorm: _Operand | None = 1) -> Tensor:
        """Scales each entry along dim down, where its p-norm is above maxnorm."""

    def repeat(self, repeats: _Dims, *more: builtins.int) -> Tensor:
        """A copy with x so many times along each dimension."""

    def repeat_each(self, repeats: _Operand, dim: builtins.int | None = 0) -> Tensor:
        """A copy with each entry along dim as many times in a row as `repeats` says for it."""

    def repeat_interleave(self, repeats: Any = None, dim: builtins.int | None = None, *, output_size: builtins.int | None = None) -> Tensor:
        """A copy with each element, or entry along dim, so many times in a row. With only counts,
        it repeats their indices."""

    def reshape(self, shape: _Dims, *more: builtins.int) -> Tensor:
        """The same elements in another shape, in which one size may be -1. It is a view where
        strides allow."""

    def reshape_as(self, like: _Operand) -> Tensor:
        """reshape to the shape of `like`."""

    def resize_(self, *sizes: Any, memory_format: Any = None) -> Tensor:
        """Takes this shape over the same storage, in row-major order. If the storage is too short,
        the tensor moves to a longer copy of it."""

    def resize_as_(self, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
        """resize_, to the other's shape."""

    def resolve_conj(self) -> Tensor:
        """The tensor itself, since none is complex."""

    def resolve_neg(self) -> Tensor:
        """The tensor itself, since none is complex."""

    def rms_norm(self, normalized_shape: _Dims = None, weight: _Operand | None = None, eps: _Operand | None = None) -> Tensor:
        """x / sqrt(mean(x * x) + eps) * weight, over the last dimensions."""

    def rnn_layer(self, hidden: _Operand, input_weight: _Operand, hidden_weight: _Operand, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None, relu: builtins.bool | None = False, reverse: builtins.bool | None = False) -> Tensor:
        """Each step's state tanh(linear(x[t]) + linear(the state before)), or with relu, for x
        [steps, batch, in] and a first state [batch, width]. `reverse` starts at the end."""

    def roll(self, shifts: _Dims = None, dims: _Dims = None) -> Tensor:
        """A copy whose entries are moved on by `shifts` along `dims`, and wrap around. With no
        dimensions, x counts as a vector."""

    def rope(self, cos: _Operand, sin: _Operand, interleaved: builtins.bool | None = False, inverse: builtins.bool | None = False) -> Tensor:
        """Rotary position embedding: turns each pair of x [..., width] by an angle, whose cos and
        sin are [..., width / 2]. Pair i is elements i and i + width / 2, or if interleaved 2i and
        2i + 1."""

    def rot90(self, k: builtins.int | None = 1, dims: _Dims = None) -> Tensor:
        """A copy that is turned k quarter turns, from the first of two dimensions toward the
        second."""

    def round(self, *, decimals: builtins.int = 0) -> Tensor:
        """Rounds to so many decimal places, with ties to even."""

    def round_(self, *, decimals: builtins.int = 0) -> Tensor:
        """Rounds to the nearest whole number, with ties to even."""

    def round_decimals(self, decimals: builtins.int) -> Tensor:
        """Rounds to so many decimal places, with ties to even. A negative number counts places
        before the point."""

    def round_decimals_(self, decimals: builtins.int) -> Tensor:
        """Rounds to so many decimal places, with ties to even. A negative number counts places
        before the point."""

    def row_stack(self) -> Tensor:
        """Joins tensors along dimension 0. A vector counts as one row."""

    def rsqrt(self) -> Tensor:
        """1 / sqrt(x)."""

    def rsqrt_(self) -> Tensor:
        """1 / sqrt(x)."""

    def rsub(self, other: Any, *, alpha: builtins.float = 1) -> Tensor:
        """other - alpha * input."""

    def scaled_dot_product_attention(self, key: _Operand, value: _Operand, attn_mask: _Operand | None = None, dropout_p: _Operand | None = 0, is_causal: builtins.bool | None = False, scale: _Operand | None = None, enable_gqa: builtins.bool | None = False, causal_offset: builtins.int | None = 0) -> Tensor:
        """softmax(query @ key^T * scale + mask) @ value. A bool mask is true where a query may see
        a key."""

    def scatter(self, dim: builtins.int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None) -> Tensor:
        """For dim 1, x with x[i][index[i][j]] = source[i][j]."""

    def scatter_(self, dim: builtins.int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None) -> Tensor:
        """For dim 1, x with x[i][index[i][j]] = source[i][j]."""

    def scatter_add(self, dim: builtins.int, index: _Operand, source: _Operand) -> Tensor:
        """As scatter, but adds."""

    def scatter_add_(self, dim: builtins.int, index: _Operand, source: _Operand) -> Tensor:
        """As scatter, but adds."""

    def scatter_reduce(self, dim: builtins.int, index: _Operand, source: _Operand, reduce: str | None = 'sum', include_self: builtins.bool | None = True) -> Tensor:
        """As scatter, but combines all of the elements for one position, with the one that is there
        if include_self."""

    def scatter_reduce_(self, dim: builtins.int, index: _Operand, source: _Operand, reduce: str | None = 'sum', include_self: builtins.bool | None = True) -> Tensor:
        """As scatter, but combines all of the elements for one position, with the one that is there
        if include_self."""

    def searchsorted(self, input: _Operand, right: builtins.bool | None = False) -> Tensor:
        """The int64 index at which each value would go into a sorted vector, or into its own row of
        sorted ones: before equal elements, or if `right` after them."""

    def select(self, dim: builtins.int, index: builtins.int) -> Tensor:
        """A view of one entry along dim, without that dimension."""

    def select_scatter(self, src: Tensor, dim: builtins.int, index: builtins.int) -> Tensor:
        """A copy in which `src` takes the place of what select would view."""

    def selu(self) -> Tensor:
        """The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733)."""

    def selu_(self) -> Tensor:
        """The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733)."""

    def set_(self, source: Any = None, storage_offset: builtins.int = 0, size: Any = None, stride: Any = None) -> Tensor:
        """Takes the memory of a tensor or a storage, with its own layout or with this one."""

    def sgn(self) -> Tensor:
        """-1, 0 or 1."""

    def sgn_(self) -> Tensor:
        """-1, 0 or 1."""

    def short(self, memory_format: Any = None) -> Tensor:
        """As int16."""

    def sigmoid(self) -> Tensor:
        """1 / (1 + exp(-x))."""

    def sigmoid_(self) -> Tensor:
        """1 / (1 + exp(-x))."""

    def sign(self) -> Tensor:
        """-1, 0 or 1."""

    def sign_(self) -> Tensor:
        """-1, 0 or 1."""

    def signbit(self) -> Tensor:
        """Whether each element has its sign bit set, as -0 does."""

    def silu(self) -> Tensor:
        """x * sigmoid(x)."""

    def silu_(self) -> Tensor:
        """x * sigmoid(x)."""

    def sin(self) -> Tensor:
        """The sine."""

    def sin_(self) -> Tensor:
        """The sine."""

    def sinc(self) -> Tensor:
        """sin(pi x) / (pi x), and 1 at 0."""

    def sinc_(self) -> Tensor:
        """sin(pi x) / (pi x), and 1 at 0."""

    def sinh(self) -> Tensor:
        """The hyperbolic sine."""

    def sinh_(self) -> Tensor:
        """The hyperbolic sine."""

    def slice(self, dim: builtins.int | None = 0, start: builtins.int | None = 0, end: builtins.int | None = None, step: builtins.int | None = 1) -> Tensor:
        """The view start:end:step along dim."""

    def slice_scatter(self, src: Tensor, dim: builtins.int = 0, start: builtins.int | None = None, end: builtins.int | None = None, step: builtins.int = 1) -> Tensor:
        """A copy in which `src` takes the place of a slice along dim."""

    def slogdet(self) -> return_types.linalg_slogdet:
        """The sign of each square matrix's determinant, and the logarithm of its magnitude."""

    def smooth_l1_loss(self, target: _Operand, reduction: str | None = 'mean', beta: _Operand | None = 1) -> Tensor:
        """The Huber loss with delta = beta, divided by beta: quadratic for a difference below beta,
        and the L1 loss less beta / 2 from there on."""

    def soft_margin_loss(self, target: _Operand, reduction: str | None = 'mean') -> Tensor:
        """log(1 + exp(-target * x)), for targets of 1 or -1."""

    def softmax(self, dim: builtins.int, dtype: _types.dtype | None = None) -> Tensor:
        """exp(x) / sum(exp(x)) along dim."""

    def softplus(self, beta: _Operand | None = 1, threshold: _Operand | None = 20) -> Tensor:
        """log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

    def softplus_(self, beta: _Operand | None = 1, threshold: _Operand | None = 20) -> Tensor:
        """log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

    def softshrink(self, lambd: _Operand | None = 0.5) -> Tensor:
        """x moved toward 0 by lambd, and no further than to 0."""

    def softsign(self) -> Tensor:
        """x / (1 + |x|)."""

    def solve(self, b: _Operand) -> Tensor:
        """The solution of x @ result = b, for square matrices x and right sides b [..., n, k]. It
        fails for a singular matrix."""

    def solve_triangular(self, b: _Operand, upper: builtins.bool | None = False, unitriangular: builtins.bool | None = False) -> Tensor:
        """As solve, and reads only one triangle of x; with `unitriangular`, not even its diagonal,
        which counts as ones."""

    def sort(self, dim: builtins.int = -1, descending: builtins.bool = False, stable: builtins.bool = False) -> return_types.ValuesAndIndices:
        """The elements in order along dim, and their indices. It is always stable."""

    def split(self, split_size_or_sections: Any = None, dim: builtins.int = 0, *, split_size: Any = None) -> tuple[Tensor, ...]:
        """Views of parts along dim: of one size, or of each size in a list."""

    def split_with_sizes(self, sizes: _Dims, dim: builtins.int | None = 0) -> tuple[Tensor, ...]:
        """Views of parts of these sizes along dim."""

    def sqrt(self) -> Tensor:
        """The square root."""

    def sqrt_(self) -> Tensor:
        """The square root."""

    def square(self) -> Tensor:
        """input * input."""

    def square_(self) -> Tensor:
        """square, in place."""

    def squeeze(self, *dims: Any, dim: Any = None) -> Tensor:
        """A view without those of the dimensions that have size 1."""

    def squeeze_(self, *dims: Any, dim: Any = None) -> Tensor:
        """A view without those of the dimensions that have size 1."""

    def stack(self, dim: builtins.int | None = 0) -> Tensor:
        """The tensors side by side along a new dimension."""

    def standard_gamma(self, *, generator: Generator | None = None) -> Tensor:
        """Draws from the gamma distributions with these concentrations and a rate of 1. They have
        the gradient of the implicit reparameterisation."""

    def std(self, dim: _Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """The standard deviation over dim."""

    def std_mean(self, dim: _Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, **rest: Any) -> tuple[Tensor, Tensor]:
        """std and mean."""

    def sub(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x - alpha * y."""

    def sub_(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x - alpha * y."""

    def subtract(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x - alpha * y."""

    def subtract_(self, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
        """x - alpha * y."""

    def sum(self, dim: _Dims = None, keepdim: builtins.bool = False, *, dtype: _types.dtype | None = None) -> Tensor:
        """The sum over dim. Integers and bools give int64."""

    def sum_to_size(self, size: _Dims, *more: builtins.int) -> Tensor:
        """Sums x down to a shape: the reverse of broadcasting."""

    def svd(self, some: builtins.bool = True, compute_uv: builtins.bool = True) -> return_types.svd:
        """linalg.svd with V in place of its transpose. Without compute_uv, U and V are zeros."""

    def swapaxes(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def swapaxes_(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def swapdims(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def swapdims_(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def swiglu(self, up: _Operand) -> Tensor:
        """silu(gate) * up: the product of a gated MLP, in one pass."""

    def t(self) -> Tensor:
        """A matrix's transpose."""

    def t_(self) -> Tensor:
        """t, in place."""

    def take(self, index: Tensor) -> Tensor:
        """The elements at these positions in row-major order."""

    def take_along_dim(self, indices: Tensor, dim: builtins.int | None = None) -> Tensor:
        """gather, with x and the indices broadcast in every other dimension. A negative index
        counts from the end."""

    def tan(self) -> Tensor:
        """The tangent."""

    def tan_(self) -> Tensor:
        """The tangent."""

    def tanh(self) -> Tensor:
        """The hyperbolic tangent."""

    def tanh_(self) -> Tensor:
        """The hyperbolic tangent."""

    def tanhshrink(self) -> Tensor:
        """x - tanh(x)."""

    def tensor_split(self, indices_or_sections: Any, dim: builtins.int = 0) -> tuple[Tensor, ...]:
        """Views of so many parts along dim, as equal as they can be; or of those between
        indices."""

    def tensordot(self, other: _Operand, dims_x: _Dims = None, dims_y: _Dims = None) -> Tensor:
        """The sum of products over pairs of dimensions, one of x and one of y. The result has the
        other dimensions of x, and then those of y."""

    def threshold(self, threshold: _Operand | None = 0, value: _Operand | None = 0) -> Tensor:
        """x where that is above the threshold, and else `value`."""

    def threshold_(self, threshold: _Operand | None = 0, value: _Operand | None = 0) -> Tensor:
        """x where that is above the threshold, and else `value`."""

    def tile(self, dims: _Dims, *more: builtins.int) -> Tensor:
        """As repeat, and takes fewer counts for the last dimensions."""

    def to(self, *targets: Any, dtype: _types.dtype | None = None, device: Any = None, non_blocking: builtins.bool = False, copy: builtins.bool = False, memory_format: Any = None) -> Tensor:
        """In another dtype or on another device, or as another tensor is. With no change and no
        `copy` it is the tensor itself."""

    def topk(self, k: builtins.int, dim: builtins.int = -1, largest: builtins.bool = True, sorted: builtins.bool = True) -> return_types.ValuesAndIndices:
        """The k greatest or least elements along dim, and their indices. They are always sorted."""

    def total_norm(self, norm_type: _Operand | None = 2) -> Tensor:
        """The norm of all the tensors' elements, as if they were one vector, in at least
        float32."""

    def trace(self) -> Tensor:
        """The sum of a matrix's diagonal."""

    def transpose(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def transpose_(self, dim0: builtins.int, dim1: builtins.int) -> Tensor:
        """A view with two dimensions swapped."""

    def tril(self, diagonal: builtins.int | None = 0) -> Tensor:
        """A copy with zeros above a diagonal."""

    def tril_(self, diagonal: builtins.int | None = 0) -> Tensor:
        """A copy with zeros above a diagonal."""

    def triplet_margin_loss(self, positive: _Operand, negative: _Operand, margin: _Operand | None = 1, p: _Operand | None = 2, eps: _Operand | None = 1e-06, swap: builtins.bool | None = False, reduction: str | None = 'mean') -> Tensor:
        """max(0, margin + the anchor's distance from the positive - that from the negative). With
        `swap`, the positive's distance from the negative counts if it is less."""

    def triu(self, diagonal: builtins.int | None = 0) -> Tensor:
        """A copy with zeros below a diagonal."""

    def triu_(self, diagonal: builtins.int | None = 0) -> Tensor:
        """A copy with zeros below a diagonal."""

    def true_divide(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

    def true_divide_(self, other: Any, *, rounding_mode: str | None = None) -> Tensor:
        """x / y. Integers give reals."""

    def trunc(self) -> Tensor:
        """Rounds toward 0."""

    def trunc_(self) -> Tensor:
        """Rounds toward 0."""

    def trunc_divide(self, other: _Operand) -> Tensor:
        """x / y, rounded toward 0."""

    def trunc_divide_(self, other: _Operand) -> Tensor:
        """x / y, rounded toward 0."""

    def truncated_normal_like(self, mean: _Operand | None = 0, std: _Operand | None = 1, low: _Operand | None = -2, high: _Operand | None = 2, *, generator: Generator | None = None) -> Tensor:
        """Normal draws with this mean and standard deviation, given that they lie from low to high,
        in the shape and dtype of `like`."""

    def type(self, dtype: Any = None, non_blocking: builtins.bool = False) -> Any:
        """The name of its type, such as "torch.FloatTensor"; or the tensor in that type or
        dtype."""

    def type_as(self, other: Tensor) -> Tensor:
        """In the other's dtype."""

    def unbind(self, dim: builtins.int | None = 0) -> tuple[Tensor, ...]:
        """A view of each entry along dim."""

    def unflatten(self, dim: builtins.int, sizes: _Dims) -> Tensor:
        """A view in which dim is split into these sizes."""

    def unfold(self, dimension: builtins.int | None = 0, size: builtins.int | None = None, step: builtins.int | None = None) -> Tensor:
        """A view of the windows of `size` entries along a dimension, `step` apart. A new last
        dimension runs along each window."""

    def uniform_(self, a: builtins.float = 0.0, to: builtins.float = 1.0, *, generator: Generator | None = None, **named: builtins.float) -> Tensor:
        """Overwrites it with uniform draws between two numbers. The first may be named `from`."""

    def uniform_like(self, low: _Operand | None = 0, high: _Operand | None = 1, *, generator: Generator | None = None) -> Tensor:
        """Uniform draws from low to high, in the shape and dtype of `like`."""

    def unique(self, sorted: builtins.bool = True, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
        """The distinct elements, or entries along dim, in order. It can also give each element's
        index among those, and how often each occurs."""

    def unique_consecutive(self, return_inverse: builtins.bool = False, return_counts: builtins.bool = False, dim: builtins.int | None = None) -> Any:
        """As unique, and merges only neighbours."""

    def unsafe_chunk(self, chunks: builtins.int, dim: builtins.int | None = 0) -> tuple[Tensor, ...]:
        """Views of up to so many parts along dim, as equal as they can be."""

    def unsafe_split(self, split_size_or_sections: Any = None, dim: builtins.int = 0, *, split_size: Any = None) -> tuple[Tensor, ...]:
        """Views of parts along dim: of one size, or of each size in a list."""

    def unsqueeze(self, dim: builtins.int) -> Tensor:
        """A view with a new dimension of size 1."""

    def unsqueeze_(self, dim: builtins.int) -> Tensor:
        """A view with a new dimension of size 1."""

    def var(self, dim: _Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, *, correction: builtins.float | None = None) -> Tensor:
        """The variance over dim: the sum of squares, over their number less the correction."""

    def var_mean(self, dim: _Dims = None, unbiased: builtins.bool | None = None, keepdim: builtins.bool = False, **rest: Any) -> tuple[Tensor, Tensor]:
        """var and mean."""

    def variance_scaling(self, gain: _Operand | None = 1, mode: str | None = 'fan_in', uniform: builtins.bool | None = False, *, generator: Generator | None = None) -> Tensor:
        """Draws for a weight like [out, in, ...], with mean 0 and a standard deviation of gain /
        sqrt(fan). With fan_avg that is Xavier initialisation, and otherwise Kaiming's."""

    def vdot(self, tensor: Tensor) -> Tensor:
        """The inner product of two vectors."""

    def vector_norm(self, ord: _Operand | None = 2, dim: _Dims = None, keepdim: builtins.bool | None = False) -> Tensor:
        """sum(|x| ^ ord) ^ (1 / ord) over dim."""

    def view(self, *shape: Any, size: Any = None, dtype: _types.dtype | None = None) -> Tensor:
        """The same memory in another shape, in which one size may be -1; or as another dtype."""

    def view_as(self, other: Tensor) -> Tensor:
        """A view in the other's shape."""

    def vsplit(self, indices_or_sections: Any) -> tuple[Tensor, ...]:
        """tensor_split into equal parts along dimension 0."""

    def vstack(self) -> Tensor:
        """Joins tensors along dimension 0. A vector counts as one row."""

    def xlogy(self, other: _Operand) -> Tensor:
        """x * log(y), and 0 where x is 0 and y is no NaN."""

    def xlogy_(self, other: _Operand) -> Tensor:
        """x * log(y), and 0 where x is 0 and y is no NaN."""

    def zero_(self) -> Tensor:
        """Overwrites every element with 0."""

    def zeros_like(self) -> Tensor:
        """Zeros, in the shape and dtype of `like`."""

    def ndimension(self) -> builtins.int:
        """The number of dimensions."""

def abs(input: _Operand, *, out: Any = None) -> Tensor:
    """|x|."""

def abs_(input: _Operand) -> Tensor:
    """|x|."""

def absolute(input: _Operand, *, out: Any = None) -> Tensor:
    """|x|."""

def absolute_(input: _Operand) -> Tensor:
    """|x|."""

def acos(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc cosine."""

def acos_(input: _Operand) -> Tensor:
    """The arc cosine."""

def acosh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine."""

def acosh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic cosine."""

def adaptive_avg_pool1d(input: _Operand, output_size: _Dims, *more: int, out: Any = None) -> Tensor:
    """The means of as many windows as give the result this length."""

def adaptive_avg_pool2d(input: _Operand, output_size: _Dims, *more: int, out: Any = None) -> Tensor:
    """The means of as many windows as give the result this height and width."""

def adaptive_avg_pool3d(input: _Operand, output_size: _Dims = None, *more: int, out: Any = None) -> Tensor:
    """The means of as many windows of a volume as give the result these sizes."""

def adaptive_max_pool(input: _Operand, output_size: _Dims = None, *more: int, out: Any = None) -> tuple[Tensor, ...]:
    """The greatest element of as many windows as give the last dimensions these sizes, and each
    winner's int64 index among those dimensions."""

def add(input: _Operand, other: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x + alpha * y."""

def add_(input: _Operand, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x + alpha * y."""

def addbmm(input: Tensor, batch1: Tensor, batch2: Tensor, *, beta: float = 1, alpha: float = 1, out: Any = None) -> Tensor:
    """beta * input + alpha * the sum of a batch of products."""

def addcdiv(input: _Operand, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x + value * tensor1 / tensor2."""

def addcdiv_(input: _Operand, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
    """x + value * tensor1 / tensor2."""

def addcmul(input: _Operand, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x + value * tensor1 * tensor2."""

def addcmul_(input: _Operand, tensor1: _Operand, tensor2: _Operand, value: _Operand | None = 1) -> Tensor:
    """x + value * tensor1 * tensor2."""

def addmm(input: _Operand, mat1: _Operand, mat2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """beta * x + alpha * mat1 @ mat2, for two matrices."""

def addmm_(input: _Operand, mat1: _Operand, mat2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
    """beta * x + alpha * mat1 @ mat2, for two matrices."""

def addmv(input: _Operand, mat: _Operand, vec: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """beta * x + alpha * mat @ vec, for a matrix and a vector."""

def addmv_(input: _Operand, mat: _Operand, vec: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
    """beta * x + alpha * mat @ vec, for a matrix and a vector."""

def addr(input: Tensor, vec1: Tensor, vec2: Tensor, *, beta: float = 1, alpha: float = 1, out: Any = None) -> Tensor:
    """beta * input + alpha * outer(vec1, vec2)."""

def adjoint(input: Tensor, *, out: Any = None) -> Tensor:
    """A view with the last two dimensions swapped."""

def affine_grid(theta: _Operand, size: _Dims, align_corners: bool | None = False, *, out: Any = None) -> Tensor:
    """The grid for grid_sample that affine maps theta [n, 2, 3] make for images of `size`, [n,
    channels, h, w]; or likewise for volumes."""

def all(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, out: Any = None) -> Tensor:
    """Whether every element over dim is not 0."""

def allclose(input: Tensor, other: Tensor, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False, *, out: Any = None) -> bool:
    """Whether isclose holds for every pair of elements."""

def alpha_dropout(input: _Operand, p: _Operand | None = 0.5, training: bool | None = False, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Dropout that keeps the mean and variance of SELU's results: a dropped element takes
    SELU's lowest value."""

def alpha_dropout_(input: _Operand, p: _Operand | None = 0.5, training: bool | None = False, *, generator: Generator | None = None) -> Tensor:
    """Dropout that keeps the mean and variance of SELU's results: a dropped element takes
    SELU's lowest value."""

def amax(input: _Operand, dim: _Dims = None, keepdim: bool | None = False, *, out: Any = None) -> Tensor:
    """The greatest element over dim. Equal ones share the gradient."""

def amin(input: _Operand, dim: _Dims = None, keepdim: bool | None = False, *, out: Any = None) -> Tensor:
    """The least element over dim. Equal ones share the gradient."""

def aminmax(input: Tensor, *, dim: int | None = None, keepdim: bool = False, out: Any = None) -> return_types.aminmax:
    """amin and amax."""

def any(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, out: Any = None) -> Tensor:
    """Whether any element over dim is not 0."""

def arccos(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc cosine."""

def arccos_(input: _Operand) -> Tensor:
    """The arc cosine."""

def arccosh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic cosine."""

def arccosh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic cosine."""

def arcsin(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc sine."""

def arcsin_(input: _Operand) -> Tensor:
    """The arc sine."""

def arcsinh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine."""

def arcsinh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic sine."""

def arctan(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc tangent."""

def arctan2(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The angle of the point (y, x): atan(x / y), in the right quadrant."""

def arctan2_(input: _Operand, other: _Operand) -> Tensor:
    """The angle of the point (y, x): atan(x / y), in the right quadrant."""

def arctan_(input: _Operand) -> Tensor:
    """The arc tangent."""

def arctanh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent."""

def arctanh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic tangent."""

def argmax(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Tensor:
    """The int64 index of the first greatest element along dim."""

def argmin(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Tensor:
    """The int64 index of the first least element along dim."""

def argsort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, *, out: Any = None) -> Tensor:
    """The int64 indices that sort x along dim. The sort is stable."""

def argwhere(input: Tensor, *, as_tuple: bool = False, out: Any = None) -> Any:
    """int64 [n, rank]: the index of each element that is not 0."""

def as_strided(input: Tensor, size: Sequence[int], stride: Sequence[int], storage_offset: int | None = None, *, out: Any = None) -> Tensor:
    """A view of the storage of x with these sizes and strides. The offset counts from the start
    of the storage, and a negative one means that of x. A view that needs a gradient must lie
    within x."""

def asin(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc sine."""

def asin_(input: _Operand) -> Tensor:
    """The arc sine."""

def asinh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic sine."""

def asinh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic sine."""

def atan(input: _Operand, *, out: Any = None) -> Tensor:
    """The arc tangent."""

def atan2(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The angle of the point (y, x): atan(x / y), in the right quadrant."""

def atan2_(input: _Operand, other: _Operand) -> Tensor:
    """The angle of the point (y, x): atan(x / y), in the right quadrant."""

def atan_(input: _Operand) -> Tensor:
    """The arc tangent."""

def atanh(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse hyperbolic tangent."""

def atanh_(input: _Operand) -> Tensor:
    """The inverse hyperbolic tangent."""

def atleast_1d(*tensors: Any, out: Any = None) -> Any:
    """Each as a view of rank 1 at least."""

def atleast_2d(*tensors: Any, out: Any = None) -> Any:
    """Each as a view of rank 2 at least."""

def atleast_3d(*tensors: Any, out: Any = None) -> Any:
    """Each as a view of rank 3 at least."""

def avg_pool1d(input: _Operand, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, ceil_mode: bool | None = False, count_include_pad: bool | None = True, *, out: Any = None) -> Tensor:
    """The mean of each window of [batch, channels, length]."""

def avg_pool2d(input: _Operand, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, ceil_mode: bool | None = False, count_include_pad: bool | None = True, divisor_override: int | None = 0, *, out: Any = None) -> Tensor:
    """The mean of each window of [batch, channels, h, w]."""

def avg_pool3d(input: _Operand, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, ceil_mode: bool | None = False, count_include_pad: bool | None = True, divisor_override: int | None = 0, *, out: Any = None) -> Tensor:
    """The mean of each window of a volume."""

def baddbmm(input: _Operand, batch1: _Operand, batch2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """beta * x + alpha * batch1 @ batch2, for two batches of as many matrices."""

def baddbmm_(input: _Operand, batch1: _Operand, batch2: _Operand, beta: _Operand | None = 1, alpha: _Operand | None = 1) -> Tensor:
    """beta * x + alpha * batch1 @ batch2, for two batches of as many matrices."""

def batch_norm(input: _Operand, running_mean: _Operand | None = None, running_var: _Operand | None = None, weight: _Operand | None = None, bias: _Operand | None = None, training: bool | None = False, momentum: _Operand | None = 0.1, eps: _Operand | None = 1e-05, *, out: Any = None) -> Tensor:
    """Normalises each channel of [batch, channels, ...]: in training by the batch's statistics,
    toward which the running ones move, and else by those."""

def bernoulli(input: Tensor, p: Any = None, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """1 with each probability in the input, or with probability p, and else 0."""

def bilinear(input: _Operand, other: _Operand, weight: _Operand, bias: _Operand | None = None, *, out: Any = None) -> Tensor:
    """x @ weight[k] @ y + bias[k] for each k: x [..., m], y [..., n] and weight [out, m, n]
    give [..., out]."""

def binary_cross_entropy(input: _Operand, target: _Operand, weight: _Operand | None = None, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The cross-entropy of probabilities and their targets."""

def binary_cross_entropy_with_logits(logits: _Operand, target: _Operand, weight: _Operand | None = None, pos_weight: _Operand | None = None, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The cross-entropy of sigmoid(logits) and their targets."""

def bincount(input: _Operand, weights: _Operand | None = None, minlength: int | None = 0, *, out: Any = None) -> Tensor:
    """How often each number from 0 to the greatest occurs in a vector of integers, or the sum
    of its weights. The result has minlength entries at least."""

def bitwise_and(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The bitwise `and` of integers or bools."""

def bitwise_and_(input: _Operand, other: _Operand) -> Tensor:
    """The bitwise `and` of integers or bools."""

def bitwise_left_shift(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x << y. A shift that is negative or too long gives 0."""

def bitwise_left_shift_(input: _Operand, other: _Operand) -> Tensor:
    """x << y. A shift that is negative or too long gives 0."""

def bitwise_not(input: _Operand, *, out: Any = None) -> Tensor:
    """The bitwise `not` of integers or bools."""

def bitwise_not_(input: _Operand) -> Tensor:
    """The bitwise `not` of integers or bools."""

def bitwise_or(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The bitwise `or` of integers or bools."""

def bitwise_or_(input: _Operand, other: _Operand) -> Tensor:
    """The bitwise `or` of integers or bools."""

def bitwise_right_shift(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x >> y, which keeps the sign. A shift that is negative or too long leaves only that."""

def bitwise_right_shift_(input: _Operand, other: _Operand) -> Tensor:
    """x >> y, which keeps the sign. A shift that is negative or too long leaves only that."""

def bitwise_xor(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The bitwise `xor` of integers or bools."""

def bitwise_xor_(input: _Operand, other: _Operand) -> Tensor:
    """The bitwise `xor` of integers or bools."""

def block_diag(*tensors: Tensor, out: Any = None) -> Tensor:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector counts as one
    row."""

def bmm(input: Tensor, mat2: Tensor, *, out: Any = None) -> Tensor:
    """The products of two batches of as many matrices."""

def broadcast_shapes(*shapes: Any, out: Any = None) -> _types.Size:
    """The shape that these broadcast to."""

def broadcast_tensors(*tensors: Tensor, out: Any = None) -> tuple[Tensor, ...]:
    """Views of them all in the shape that they broadcast to."""

def broadcast_to(input: _Operand, size: _Dims, *more: int, out: Any = None) -> Tensor:
    """A view that is broadcast to a size, in which -1 keeps one."""

def bucketize(input: Any, boundaries: Tensor, *, out_int32: bool = False, right: bool = False, out: Any = None) -> Tensor:
    """The index of each element's bucket, between sorted boundaries."""

def cartesian_prod(*tensors: Tensor, out: Any = None) -> Tensor:
    """A row for each choice of one element from each vector."""

def cast(input: _Operand, dtype: _types.dtype, *, out: Any = None) -> Tensor:
    """x in another dtype. Reals are rounded toward 0."""

def cat(tensors: Sequence[Tensor | None], dim: int | None = 0, *, out: Any = None) -> Tensor:
    """The tensors end to end along dim."""

def cdist(x1: Tensor, x2: Tensor, p: float = 2.0, compute_mode: str = 'use_mm_for_euclid_dist_if_necessary', *, out: Any = None) -> Tensor:
    """The p-norm of the difference of each row of x1 and each of x2."""

def ceil(input: _Operand, *, out: Any = None) -> Tensor:
    """Rounds up."""

def ceil_(input: _Operand) -> Tensor:
    """Rounds up."""

def celu(input: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x if that is positive, else alpha * (exp(x / alpha) - 1)."""

def celu_(input: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x if that is positive, else alpha * (exp(x / alpha) - 1)."""

def channel_shuffle(input: _Operand, groups: int, *, out: Any = None) -> Tensor:
    """Interleaves the groups of channels of [n, channels, ...]."""

def cholesky(input: Tensor, upper: bool = False, *, out: Any = None) -> Tensor:
    """The lower triangle L with L @ L^T = x, for symmetric positive-definite matrices. It reads
    only their lower triangle."""

def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Any = None) -> Tensor:
    """A matrix's inverse, from its Cholesky factor."""

def cholesky_solve(input: _Operand, factor: _Operand, upper: bool | None = False, *, out: Any = None) -> Tensor:
    """The solution of A @ result = x, from the Cholesky factor of A."""

def chunk(input: _Operand, chunks: int, dim: int | None = 0, *, out: Any = None) -> tuple[Tensor, ...]:
    """Views of up to so many parts along dim, as equal as they can be."""

def clamp(input: _Operand, min: _Operand | None = None, max: _Operand | None = None, *, out: Any = None) -> Tensor:
    """min(max(x, min), max)."""

def clamp_(input: _Operand, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
    """min(max(x, min), max)."""

def clamp_max(input: Tensor, max: Any, *, out: Any = None) -> Tensor:
    """Lowers what is above a bound to it."""

def clamp_max_(input: Tensor, max: Any) -> Tensor:
    """clamp_max, in place."""

def clamp_min(input: Tensor, min: Any, *, out: Any = None) -> Tensor:
    """Raises what is below a bound to it."""

def clamp_min_(input: Tensor, min: Any) -> Tensor:
    """clamp_min, in place."""

def clip(input: _Operand, min: _Operand | None = None, max: _Operand | None = None, *, out: Any = None) -> Tensor:
    """min(max(x, min), max)."""

def clip_(input: _Operand, min: _Operand | None = None, max: _Operand | None = None) -> Tensor:
    """min(max(x, min), max)."""

def clip_coefficient(norm: _Operand, max_norm: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """The factor, in float64, that brings a norm down to max_norm: min(max_norm / (norm +
    1e-6), 1)."""

def clone(input: Tensor, *, memory_format: Any = None, out: Any = None) -> Tensor:
    """A copy with its own storage."""

def col2im(input: _Operand, output_size: _Dims = None, kernel_size: _Dims = None, dilation: _Dims = None, padding: _Dims = None, stride: _Dims = None, *, out: Any = None) -> Tensor:
    """The reverse of im2col: adds each column to its window of images of output_size. It is
    PyTorch's nn.functional.fold."""

def column_stack(tensors: Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 1. A vector counts as one column."""

def combinations(input: Tensor, r: int = 2, with_replacement: bool = False, *, out: Any = None) -> Tensor:
    """A row for each choice of r elements of a vector."""

def concat(tensors: Sequence[Tensor | None], dim: int | None = 0, *, out: Any = None) -> Tensor:
    """The tensors end to end along dim."""

def concatenate(tensors: Sequence[Tensor | None], dim: int | None = 0, *, out: Any = None) -> Tensor:
    """The tensors end to end along dim."""

def conj(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself, since none is complex."""

def conj_physical(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself, since none is complex."""

def constant_pad_nd(input: Tensor, pad: Sequence[int], value: float = 0, *, out: Any = None) -> Tensor:
    """nn.functional.pad, with a constant."""

def contiguous(input: _Operand, *, out: Any = None) -> Tensor:
    """x in row-major order with no gaps: a view if it is so, and else a copy."""

def conv1d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: int | None = 1, same_padding: bool | None = False, *, out: Any = None) -> Tensor:
    """The cross-correlation of x [batch, in, length] and weight [out, in / groups, k]."""

def conv2d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: int | None = 1, same_padding: bool | None = False, *, out: Any = None) -> Tensor:
    """The cross-correlation of x [batch, in, h, w] and weight [out, in / groups, kh, kw]."""

def conv3d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, groups: int | None = 1, same_padding: bool | None = False, *, out: Any = None) -> Tensor:
    """conv2d with a depth: x [batch, in, d, h, w] and weight [out, in / groups, kd, kh, kw]."""

def conv_transpose1d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: int | None = 1, dilation: _Dims = None, *, out: Any = None) -> Tensor:
    """conv_transpose2d for x [batch, in, length] and weight [in, out / groups, k]."""

def conv_transpose2d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: int | None = 1, dilation: _Dims = None, *, out: Any = None) -> Tensor:
    """The transpose of conv2d, for weight [in, out / groups, kh, kw]."""

def conv_transpose3d(input: _Operand, weight: _Operand, bias: _Operand | None = None, stride: _Dims = None, padding: _Dims = None, output_padding: _Dims = None, groups: int | None = 1, dilation: _Dims = None, *, out: Any = None) -> Tensor:
    """conv_transpose2d with a depth: x [batch, in, d, h, w] and weight [in, out / groups, kd,
    kh, kw]."""

def copy(input: _Operand, source: _Operand, *, out: Any = None) -> Tensor:
    """`source`, broadcast to the shape of x and cast to its dtype."""

def copy_(input: _Operand, source: _Operand) -> Tensor:
    """`source`, broadcast to the shape of x and cast to its dtype."""

def copysign(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The magnitude of x with the sign of y."""

def copysign_(input: _Operand, other: _Operand) -> Tensor:
    """The magnitude of x with the sign of y."""

def cos(input: _Operand, *, out: Any = None) -> Tensor:
    """The cosine."""

def cos_(input: _Operand) -> Tensor:
    """The cosine."""

def cosh(input: _Operand, *, out: Any = None) -> Tensor:
    """The hyperbolic cosine."""

def cosh_(input: _Operand) -> Tensor:
    """The hyperbolic cosine."""

def cosine_embedding_loss(input1: _Operand, input2: _Operand, target: _Operand, margin: _Operand | None = 0, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """For the cosine of each pair of rows: 1 - that where the target is 1, and max(0, that -
    margin) where it is -1."""

def cosine_similarity(x1: _Operand, x2: _Operand, dim: int | None = 1, eps: _Operand | None = 1e-08, *, out: Any = None) -> Tensor:
    """The cosine of the angle between the vectors along dim. The two broadcast, and no norm
    counts as less than eps."""

def count_nonzero(input: _Operand, dim: _Dims = None, *more: int, out: Any = None) -> Tensor:
    """How many elements over dim are not 0, as int64."""

def cross(input: Tensor, other: Tensor, dim: int | None = None, *, out: Any = None) -> Tensor:
    """The cross products along dim, or along the first dimension of size 3."""

def cross_entropy(logits: _Operand, target: _Operand, weight: _Operand | None = None, ignore_index: int | None = -100, reduction: str | None = 'mean', label_smoothing: _Operand | None = 0, *, out: Any = None) -> Tensor:
    """-log softmax(logits)[target], for logits [n, classes, ...]. The target holds class
    numbers or probabilities."""

def ctc_loss(log_probs: _Operand, targets: _Operand, input_lengths: _Operand, target_lengths: _Operand, blank: int | None = 0, reduction: str | None = 'mean', zero_infinity: bool | None = False, through_softmax: bool | None = True, *, out: Any = None) -> Tensor:
    """The CTC loss of log_probs [steps, n, classes], for targets [n, longest] or end to end. A
    mean divides each loss by its target's length. With through_softmax the gradient is
    PyTorch's, which is right once it has passed back through log_softmax. It has no second
    gradient."""

def cummax(input: Tensor, dim: int, *, out: Any = None) -> return_types.ValuesAndIndices:
    """The greatest element so far along dim, and its index."""

def cummin(input: Tensor, dim: int, *, out: Any = None) -> return_types.ValuesAndIndices:
    """The least element so far along dim, and its index."""

def cumprod(input: Tensor, dim: int, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The running product along dim. Integers and bools give int64."""

def cumprod_(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """The running product along dim. Integers and bools give int64."""

def cumsum(input: Tensor, dim: int, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The running sum along dim. Integers and bools give int64."""

def cumsum_(input: Tensor, dim: int, *, dtype: _types.dtype | None = None) -> Tensor:
    """The running sum along dim. Integers and bools give int64."""

def deg2rad(input: _Operand, *, out: Any = None) -> Tensor:
    """Degrees as radians."""

def deg2rad_(input: _Operand) -> Tensor:
    """Degrees as radians."""

def dequantize(blocks: _Operand, type: str, dtype: _types.dtype | None = None, *, out: Any = None) -> Tensor:
    """The values of the quantized blocks along the last dimension."""

def det(input: _Operand, *, out: Any = None) -> Tensor:
    """The determinant of each square matrix."""

def detach(input: _Operand, *, out: Any = None) -> Tensor:
    """A view with no history."""

def diag(input: _Operand, diagonal: int | None = 0, *, out: Any = None) -> Tensor:
    """A vector as a diagonal matrix, or a copy of a matrix's diagonal."""

def diag_embed(input: _Operand, offset: int | None = 0, dim1: int | None = -2, dim2: int | None = -1, *, out: Any = None) -> Tensor:
    """Matrices in dim1 and dim2 that have the last dimension of x on a diagonal, and zeros
    elsewhere."""

def diagflat(input: Tensor, offset: int = 0, *, out: Any = None) -> Tensor:
    """A matrix with all of the elements on a diagonal."""

def diagonal(input: _Operand, offset: int | None = 0, dim1: int | None = 0, dim2: int | None = 1, *, out: Any = None) -> Tensor:
    """A view of the diagonals of the matrices in dim1 and dim2, as its last dimension. A
    positive offset is above the main one."""

def diagonal_scatter(input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1, *, out: Any = None) -> Tensor:
    """A copy in which `src` takes the place of what diagonal would view."""

def diff(input: Tensor, n: int = 1, dim: int = -1, prepend: Tensor | None = None, append: Tensor | None = None, *, out: Any = None) -> Tensor:
    """The differences of neighbours along dim, taken n times over. For bools, whether they
    differ."""

def digamma(input: _Operand, *, out: Any = None) -> Tensor:
    """The derivative of lgamma."""

def digamma_(input: _Operand) -> Tensor:
    """The derivative of lgamma."""

def dist(input: Tensor, other: Tensor, p: float = 2, *, out: Any = None) -> Tensor:
    """The p-norm of the difference."""

def div(input: Any, other: Any, *, rounding_mode: str | None = None, out: Any = None) -> Tensor:
    """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

def div_(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """x / y. Integers give reals."""

def divide(input: Any, other: Any, *, rounding_mode: str | None = None, out: Any = None) -> Tensor:
    """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

def divide_(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """x / y. Integers give reals."""

def dot(input: Tensor, tensor: Tensor, *, out: Any = None) -> Tensor:
    """The inner product of two vectors."""

def dropout(input: _Operand, p: _Operand | None = 0.5, training: bool | None = True, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """In training, zeroes each element with probability p, and divides the rest by 1 - p."""

def dropout2d(input: _Operand, p: _Operand | None = 0.5, training: bool | None = True, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and
    the rest are divided by 1 - p."""

def dropout2d_(input: _Operand, p: _Operand | None = 0.5, training: bool | None = True, *, generator: Generator | None = None) -> Tensor:
    """Dropout of whole channels of [n, channels, ...]: each is zeroed with probability p, and
    the rest are divided by 1 - p."""

def dsplit(input: Tensor, indices_or_sections: Any, *, out: Any = None) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 2."""

def dstack(tensors: Sequence[Tensor], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 2."""

def eigh(input: _Operand, upper: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """The eigenvalues of symmetric matrices in ascending order, and their eigenvectors as
    columns. It reads only the lower triangle, or the upper."""

def einsum(equation: Any, *operands: Any, out: Any = None) -> Tensor:
    """The sum of products that an equation such as "bij,bjk->bik" describes. Or each operand is
    followed by a list of numbers for its subscripts, and the last by the result's."""

def elu(input: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x if that is positive, else alpha * (exp(x) - 1)."""

def elu_(input: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x if that is positive, else alpha * (exp(x) - 1)."""

def embedding(input: _Operand, weight: _Operand, padding_idx: int | None = None, scale_grad_by_freq: bool | None = False, *, out: Any = None) -> Tensor:
    """The rows of `weight` that x names."""

def embedding_bag(input: _Operand, weight: _Operand, offsets: _Operand, per_sample_weights: _Operand | None = None, mode: str | None = 'sum', padding_idx: int | None = -1, *, out: Any = None) -> Tensor:
    """Combines the rows of `weight` that the vector x names, in bags that begin at `offsets`.
    Each row may first be scaled. An empty bag gives zeros, and row padding_idx, unless that is
    negative, does not count."""

def eq(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x == y."""

def eq_(input: _Operand, other: _Operand) -> Tensor:
    """x == y."""

def equal(input: Tensor, other: Tensor, *, out: Any = None) -> bool:
    """Whether the shapes and all elements are equal."""

def erf(input: _Operand, *, out: Any = None) -> Tensor:
    """The error function."""

def erf_(input: _Operand) -> Tensor:
    """The error function."""

def erfc(input: _Operand, *, out: Any = None) -> Tensor:
    """1 - erf(x), with all its digits."""

def erfc_(input: _Operand) -> Tensor:
    """1 - erf(x), with all its digits."""

def erfinv(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse of erf."""

def erfinv_(input: _Operand) -> Tensor:
    """The inverse of erf."""

def exp(input: _Operand, *, out: Any = None) -> Tensor:
    """e to the power x."""

def exp2(input: _Operand, *, out: Any = None) -> Tensor:
    """2 to the power x."""

def exp2_(input: _Operand) -> Tensor:
    """2 to the power x."""

def exp_(input: _Operand) -> Tensor:
    """e to the power x."""

def expand(input: _Operand, size: _Dims, *more: int, out: Any = None) -> Tensor:
    """A view that is broadcast to a size, in which -1 keeps one."""

def expand_as(input: _Operand, like: _Operand, *, out: Any = None) -> Tensor:
    """A view that is broadcast to the shape of `like`."""

def expm1(input: _Operand, *, out: Any = None) -> Tensor:
    """exp(x) - 1, with all its digits."""

def expm1_(input: _Operand) -> Tensor:
    """exp(x) - 1, with all its digits."""

def exponential_like(like: _Operand, rate: _Operand | None = 1, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Draws from the exponential distribution with this rate, in the shape and dtype of `like`.
    None is 0."""

def fill(input: Tensor, value: Any, *, out: Any = None) -> Tensor:
    """A copy with every element overwritten."""

def fix(input: _Operand, *, out: Any = None) -> Tensor:
    """Rounds toward 0."""

def fix_(input: _Operand) -> Tensor:
    """Rounds toward 0."""

def flatten(input: _Operand, start_dim: int | None = 0, end_dim: int | None = -1, *, out: Any = None) -> Tensor:
    """Merges the dimensions from start_dim to end_dim."""

def flip(input: _Operand, dims: _Dims, *more: int, out: Any = None) -> Tensor:
    """A copy with the order along dims reversed."""

def fliplr(input: Tensor, *, out: Any = None) -> Tensor:
    """flip along dimension 1."""

def flipud(input: Tensor, *, out: Any = None) -> Tensor:
    """flip along dimension 0."""

def float_power(input: Any, exponent: Any, *, out: Any = None) -> Tensor:
    """pow, in float64."""

def floor(input: _Operand, *, out: Any = None) -> Tensor:
    """Rounds down."""

def floor_(input: _Operand) -> Tensor:
    """Rounds down."""

def floor_divide(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x / y, rounded down."""

def floor_divide_(input: _Operand, other: _Operand) -> Tensor:
    """x / y, rounded down."""

def fmax(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The greater of x and y, or the other where one is NaN."""

def fmin(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The lesser of x and y, or the other where one is NaN."""

def fmod(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """What trunc_divide leaves, which has the sign of x."""

def fmod_(input: _Operand, other: _Operand) -> Tensor:
    """What trunc_divide leaves, which has the sign of x."""

def frac(input: _Operand, *, out: Any = None) -> Tensor:
    """x less its whole part, which keeps the sign."""

def frac_(input: _Operand) -> Tensor:
    """x less its whole part, which keeps the sign."""

def gather(input: _Operand, dim: int, index: _Operand, *, out: Any = None) -> Tensor:
    """For dim 1, result[i][j] = x[i][index[i][j]]."""

def gaussian_nll_loss(input: _Operand, target: _Operand, var: _Operand, full: bool | None = False, eps: _Operand | None = 1e-06, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The negative log-likelihood of targets, for normal distributions with means x and
    variances of at least eps. `full` adds the constant term."""

def ge(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x >= y."""

def ge_(input: _Operand, other: _Operand) -> Tensor:
    """x >= y."""

def gelu(input: _Operand, approximate: str | None = 'none', *, out: Any = None) -> Tensor:
    """x times the normal distribution's function of x."""

def gelu_(input: _Operand, approximate: str | None = 'none') -> Tensor:
    """x times the normal distribution's function of x."""

def ger(input: _Operand, vec2: _Operand, *, out: Any = None) -> Tensor:
    """The matrix of each element of one vector times each of another."""

def glu(input: _Operand, dim: int | None = -1, *, out: Any = None) -> Tensor:
    """The gated linear unit: the first half of x along dim, times the sigmoid of the second."""

def greater(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x > y."""

def greater_(input: _Operand, other: _Operand) -> Tensor:
    """x > y."""

def greater_equal(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x >= y."""

def greater_equal_(input: _Operand, other: _Operand) -> Tensor:
    """x >= y."""

def grid_sample(input: _Operand, grid: _Operand, mode: str | None = 'bilinear', padding_mode: str | None = 'zeros', align_corners: bool | None = False, *, out: Any = None) -> Tensor:
    """Samples x [n, channels, h, w] at the points of grid [n, rows, columns, 2], each an x and
    a y from -1 to 1; or likewise volumes. It has no second gradient."""

def group_norm(input: _Operand, num_groups: int, weight: _Operand | None = None, bias: _Operand | None = None, eps: _Operand | None = 1e-05, *, out: Any = None) -> Tensor:
    """Normalises each group of channels in each sample of [batch, channels, ...]."""

def grouped_mm(input: _Operand, other: _Operand, offs: _Operand | None = None, *, out: Any = None) -> Tensor:
    """A product for each group, as a mixture of experts needs. An operand of rank 3 has a
    matrix per group, and one of rank 2 is cut where `offs` says each group ends: x by rows, y
    by columns, and if both are, along the sum. What lies past the last group gives zeros."""

def gru(input: _Operand, hidden: _Operand | None = None, weights: Sequence[Tensor | None] | None = None, dropout: _Operand | None = 0, training: bool | None = False, bidirectional: bool | None = False, batch_first: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """A stack of GRU layers, with four weights for each layer and direction."""

def gru_cell(input: _Operand, hidden: _Operand | None = None, input_weight: _Operand | None = None, hidden_weight: _Operand | None = None, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None, *, out: Any = None) -> Tensor:
    """One step of a GRU."""

def gt(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x > y."""

def gt_(input: _Operand, other: _Operand) -> Tensor:
    """x > y."""

def gumbel_softmax(logits: _Operand, tau: _Operand | None = 1, hard: bool | None = False, dim: int | None = -1, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """A draw from the Gumbel-softmax distribution with temperature tau. If `hard` it is
    one-hot, and has the soft draw's gradient."""

def hardshrink(input: _Operand, lambd: _Operand | None = 0.5, *, out: Any = None) -> Tensor:
    """0 where |x| is at most lambd, and else x."""

def hardsigmoid(input: _Operand, *, out: Any = None) -> Tensor:
    """clamp(x + 3, 0, 6) / 6."""

def hardsigmoid_(input: _Operand) -> Tensor:
    """clamp(x + 3, 0, 6) / 6."""

def hardswish(input: _Operand, *, out: Any = None) -> Tensor:
    """x * hardsigmoid(x)."""

def hardswish_(input: _Operand) -> Tensor:
    """x * hardsigmoid(x)."""

def hardtanh(input: _Operand, min_val: _Operand | None = -1, max_val: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """Clamps each element to the range from min_val to max_val."""

def hardtanh_(input: _Operand, min_val: _Operand | None = -1, max_val: _Operand | None = 1) -> Tensor:
    """Clamps each element to the range from min_val to max_val."""

def heaviside(input: _Operand, values: _Operand, *, out: Any = None) -> Tensor:
    """0 where x is negative, 1 where it is positive, and `values` where it is 0."""

def hinge_embedding_loss(input: _Operand, target: _Operand, margin: _Operand | None = 1, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """x where the target is 1, and max(0, margin - x) where it is -1."""

def histc(input: _Operand, bins: int | None = 100, min: _Operand | None = 0, max: _Operand | None = 0, *, out: Any = None) -> Tensor:
    """How many elements fall into each of so many equal bins from min to max, in the dtype of
    x. Equal bounds mean the least and greatest element."""

def hsplit(input: Tensor, indices_or_sections: Any, *, out: Any = None) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 1, or along a vector."""

def hstack(tensors: Sequence[Tensor | None], *, out: Any = None) -> Tensor:
    """Joins vectors end to end, and other tensors along dimension 1."""

def huber_loss(input: _Operand, target: _Operand, reduction: str | None = 'mean', delta: _Operand | None = 1, weight: _Operand | None = None, *, out: Any = None) -> Tensor:
    """Half the squared difference up to delta, and growing in a line from there."""

def hypot(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """sqrt(x * x + y * y), with no overflow."""

def hypot_(input: _Operand, other: _Operand) -> Tensor:
    """sqrt(x * x + y * y), with no overflow."""

def im2col(input: _Operand, kernel_size: _Dims = None, dilation: _Dims = None, padding: _Dims = None, stride: _Dims = None, *, out: Any = None) -> Tensor:
    """The windows of [batch, channels, h, w] as columns: [batch, channels * kh * kw, windows].
    It is PyTorch's nn.functional.unfold."""

def index(input: _Operand, indices: Sequence[Tensor | None] | None = None, *, out: Any = None) -> Tensor:
    """NumPy's indexing by tensors of indices and by masks."""

def index_add(input: _Operand, dim: int, index: _Operand, source: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x with alpha times each entry of `source` along dim added to the entry that `index` names
    for it."""

def index_add_(input: _Operand, dim: int, index: _Operand, source: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x with alpha times each entry of `source` along dim added to the entry that `index` names
    for it."""

def index_copy(input: _Operand, dim: int, index: _Operand, source: _Operand, *, out: Any = None) -> Tensor:
    """x with the entries `index` along dim replaced by those of `source`."""

def index_copy_(input: _Operand, dim: int, index: _Operand, source: _Operand) -> Tensor:
    """x with the entries `index` along dim replaced by those of `source`."""

def index_fill(input: _Operand, dim: int, index: _Operand, value: _Operand, *, out: Any = None) -> Tensor:
    """x with `value`, of rank 0, in the entries `index` along dim."""

def index_fill_(input: _Operand, dim: int, index: _Operand, value: _Operand) -> Tensor:
    """x with `value`, of rank 0, in the entries `index` along dim."""

def index_put(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False, *, out: Any = None) -> Tensor:
    """x with `values` written to the elements that `index` would read, or added to them."""

def index_put_(input: Tensor, indices: Sequence[Tensor | None], values: Tensor, accumulate: bool = False) -> Tensor:
    """x with `values` written to the elements that `index` would read, or added to them."""

def index_reduce(input: Tensor, dim: int, index: Tensor, source: Tensor, reduce: str, *, include_self: bool = True, out: Any = None) -> Tensor:
    """As index_add, with another way to combine: "prod", "mean", "amax" or "amin"."""

def index_select(input: Tensor, dim: int, index: Tensor, *, out: Any = None) -> Tensor:
    """The entries `index` along dim."""

def inner(input: Tensor, other: Tensor, *, out: Any = None) -> Tensor:
    """The sum of products over the last dimension of each."""

def instance_norm(input: _Operand, running_mean: _Operand | None = None, running_var: _Operand | None = None, weight: _Operand | None = None, bias: _Operand | None = None, use_input_stats: bool | None = True, momentum: _Operand | None = 0.1, eps: _Operand | None = 1e-05, *, out: Any = None) -> Tensor:
    """Normalises each channel of each sample of x [batch, channels, ...] by its own statistics,
    and moves the running ones toward their mean over the batch. Without use_input_stats it uses
    the running ones."""

def interpolate(input: _Operand, size: _Dims = None, scale_height: _Operand | None = 0, scale_width: _Operand | None = 0, mode: str | None = 'nearest', align_corners: bool | None = False, antialias: bool | None = False, *, out: Any = None) -> Tensor:
    """Resizes [batch, channels, h, w], which holds reals or uint8 pixels."""

def inverse(input: _Operand, *, out: Any = None) -> Tensor:
    """The inverse of each square matrix. It fails for a singular one."""

def is_complex(input: Tensor, *, out: Any = None) -> bool:
    """Never."""

def is_conj(input: Tensor, *, out: Any = None) -> bool:
    """Never: no view conjugates."""

def is_floating_point(input: Tensor, *, out: Any = None) -> bool:
    """Whether the dtype is floating."""

def is_neg(input: Tensor, *, out: Any = None) -> bool:
    """Never: no view negates."""

def is_nonzero(input: Tensor, *, out: Any = None) -> bool:
    """Whether the one element is not 0."""

def is_same_size(input: Tensor, other: Tensor, *, out: Any = None) -> bool:
    """Whether the shapes are equal."""

def is_signed(input: Tensor, *, out: Any = None) -> bool:
    """Whether the dtype has negative numbers."""

def isclose(input: _Operand, other: _Operand, rtol: _Operand | None = 1e-05, atol: _Operand | None = 1e-08, equal_nan: bool | None = False, *, out: Any = None) -> Tensor:
    """Whether |x - y| <= atol + rtol * |y|, for each pair of elements. An infinity is close
    only to itself, and a NaN to a NaN only with equal_nan."""

def isfinite(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element is neither infinite nor NaN."""

def isin(elements: _Operand, test_elements: _Operand, assume_unique: bool | None = False, invert: bool | None = False, *, out: Any = None) -> Tensor:
    """Whether each of `elements` is among test_elements; or with `invert`, whether it is
    not."""

def isinf(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element is infinite."""

def isnan(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element is NaN."""

def isneginf(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element is minus infinity."""

def isposinf(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element is infinity."""

def isreal(input: Tensor, *, out: Any = None) -> Tensor:
    """True, for each element."""

def kl_div(input: _Operand, target: _Operand, reduction: str | None = 'mean', log_target: bool | None = False, *, out: Any = None) -> Tensor:
    """The Kullback-Leibler divergence target * (log(target) - x), where x holds
    log-probabilities; with log_target, so does the target."""

def kron(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The Kronecker product: a copy of y for each element of x, times that."""

def kthvalue(input: Tensor, k: int, dim: int = -1, keepdim: bool = False, *, out: Any = None) -> return_types.ValuesAndIndices:
    """The k-th smallest element along dim, counting from 1, and its index."""

def l1_loss(input: _Operand, target: _Operand, reduction: str | None = 'mean', weight: _Operand | None = None, *, out: Any = None) -> Tensor:
    """The absolute difference."""

def layer_norm(input: _Operand, normalized_shape: _Dims = None, weight: _Operand | None = None, bias: _Operand | None = None, eps: _Operand | None = 1e-05, *, out: Any = None) -> Tensor:
    """Gives the last dimensions mean 0 and variance 1, and then applies the weight and the
    bias."""

def ldexp(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x times 2 to the power y."""

def le(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x <= y."""

def le_(input: _Operand, other: _Operand) -> Tensor:
    """x <= y."""

def leaky_relu(input: _Operand, negative_slope: _Operand | None = 0.01, *, out: Any = None) -> Tensor:
    """x if that is positive, else negative_slope * x."""

def leaky_relu_(input: _Operand, negative_slope: _Operand | None = 0.01) -> Tensor:
    """x if that is positive, else negative_slope * x."""

def lerp(input: _Operand, end: _Operand, weight: _Operand, *, out: Any = None) -> Tensor:
    """x + weight * (end - x): linear interpolation."""

def lerp_(input: _Operand, end: _Operand, weight: _Operand) -> Tensor:
    """x + weight * (end - x): linear interpolation."""

def less(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x < y."""

def less_(input: _Operand, other: _Operand) -> Tensor:
    """x < y."""

def less_equal(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x <= y."""

def less_equal_(input: _Operand, other: _Operand) -> Tensor:
    """x <= y."""

def lgamma(input: _Operand, *, out: Any = None) -> Tensor:
    """The logarithm of the gamma function's magnitude."""

def lgamma_(input: _Operand) -> Tensor:
    """The logarithm of the gamma function's magnitude."""

def linear(input: _Operand, weight: _Operand, bias: _Operand | None = None, *, out: Any = None) -> Tensor:
    """x @ weight^T + bias."""

def linear_cross_entropy(input: _Operand, linear_weight: _Operand, target: _Operand, linear_bias: _Operand | None = None, weight: _Operand | None = None, ignore_index: int | None = -100, label_smoothing: _Operand | None = 0, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The cross-entropy of a linear layer's logits, which it never holds whole."""

def linear_scan(input: _Operand, terms: _Operand | None = None, dim: int | None = -1, reverse: bool | None = False, *, out: Any = None) -> Tensor:
    """The recurrence h[i] = x[i] * h[i - 1] + terms[i] along dim, from h[0] = terms[0]. With no
    terms it is the running product. `reverse` starts at the end."""

def local_response_norm(input: _Operand, size: int, alpha: _Operand | None = 0.0001, beta: _Operand | None = 0.75, k: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x / (k + alpha * the mean square over `size` neighbouring channels) ^ beta, for [batch,
    channels, ...]."""

def log(input: _Operand, *, out: Any = None) -> Tensor:
    """The natural logarithm."""

def log10(input: _Operand, *, out: Any = None) -> Tensor:
    """The logarithm to base 10."""

def log10_(input: _Operand) -> Tensor:
    """The logarithm to base 10."""

def log1p(input: _Operand, *, out: Any = None) -> Tensor:
    """log(1 + x), with all its digits."""

def log1p_(input: _Operand) -> Tensor:
    """log(1 + x), with all its digits."""

def log2(input: _Operand, *, out: Any = None) -> Tensor:
    """The logarithm to base 2."""

def log2_(input: _Operand) -> Tensor:
    """The logarithm to base 2."""

def log_(input: _Operand) -> Tensor:
    """The natural logarithm."""

def log_softmax(input: Tensor, dim: int, dtype: _types.dtype | None = None, *, out: Any = None) -> Tensor:
    """The logarithm of softmax."""

def logaddexp(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """log(exp(x) + exp(y)), with no overflow."""

def logdet(input: _Operand, *, out: Any = None) -> Tensor:
    """The logarithm of each square matrix's determinant; NaN if that is negative."""

def logical_and(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The logical `and`, as bool. Any element but 0 counts as true."""

def logical_and_(input: _Operand, other: _Operand) -> Tensor:
    """The logical `and`, as bool. Any element but 0 counts as true."""

def logical_not(input: _Operand, *, out: Any = None) -> Tensor:
    """The logical `not`, as bool. Any element but 0 counts as true."""

def logical_not_(input: _Operand) -> Tensor:
    """The logical `not`, as bool. Any element but 0 counts as true."""

def logical_or(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The logical `or`, as bool. Any element but 0 counts as true."""

def logical_or_(input: _Operand, other: _Operand) -> Tensor:
    """The logical `or`, as bool. Any element but 0 counts as true."""

def logical_xor(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The logical `xor`, as bool. Any element but 0 counts as true."""

def logical_xor_(input: _Operand, other: _Operand) -> Tensor:
    """The logical `xor`, as bool. Any element but 0 counts as true."""

def logit(input: _Operand, eps: _Operand | None = None, *, out: Any = None) -> Tensor:
    """log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first clamped to the
    range from eps to 1 - eps."""

def logit_(input: _Operand, eps: _Operand | None = None) -> Tensor:
    """log(x / (1 - x)), the inverse of sigmoid. Unless eps is NaN, x is first clamped to the
    range from eps to 1 - eps."""

def logsigmoid(input: _Operand, *, out: Any = None) -> Tensor:
    """log(sigmoid(x))."""

def logsigmoid_(input: _Operand) -> Tensor:
    """log(sigmoid(x))."""

def logsumexp(input: _Operand, dim: _Dims = None, keepdim: bool | None = False, *, out: Any = None) -> Tensor:
    """log(sum(exp(x))) over dim, with no overflow."""

def lora(base: _Operand, input: _Operand, lora_a: _Operand, lora_b: _Operand, scale: _Operand | None = 1, dropout_p: _Operand | None = 0, training: bool | None = True, *, out: Any = None) -> Tensor:
    """Adds a low-rank correction to `base`, the output of a frozen layer for x: base +
    linear(scale * linear(dropout(x), lora_a), lora_b)."""

def lora_merged_weight(weight: _Operand, lora_a: _Operand, lora_b: _Operand, scale: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """A weight with its low-rank correction folded in: weight + scale * lora_b @ lora_a, in the
    weight's dtype."""

def lstm(input: _Operand, hidden: _Operand | None = None, cell: _Operand | None = None, weights: Sequence[Tensor | None] | None = None, dropout: _Operand | None = 0, training: bool | None = False, bidirectional: bool | None = False, batch_first: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """A stack of LSTM layers, with four weights for each layer and direction."""

def lstm_cell(input: _Operand, hidden: _Operand | None = None, cell: _Operand | None = None, input_weight: _Operand | None = None, hidden_weight: _Operand | None = None, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None, *, out: Any = None) -> tuple[Tensor, ...]:
    """One step of an LSTM."""

def lt(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x < y."""

def lt_(input: _Operand, other: _Operand) -> Tensor:
    """x < y."""

def margin_ranking_loss(input1: _Operand, input2: _Operand, target: _Operand, margin: _Operand | None = 0, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """max(0, margin - target * (input1 - input2)), for targets of 1 or -1."""

def masked_fill(input: _Operand, mask: _Operand, value: _Operand, *, out: Any = None) -> Tensor:
    """x, with `value` where the bool mask is true."""

def masked_fill_(input: _Operand, mask: _Operand, value: _Operand) -> Tensor:
    """x, with `value` where the bool mask is true."""

def masked_scatter(input: _Operand, mask: _Operand, source: _Operand, *, out: Any = None) -> Tensor:
    """x with the first elements of `source`, in row-major order, where the bool mask is true. x
    and the mask broadcast."""

def masked_scatter_(input: _Operand, mask: _Operand, source: _Operand) -> Tensor:
    """x with the first elements of `source`, in row-major order, where the bool mask is true. x
    and the mask broadcast."""

def masked_select(input: _Operand, mask: _Operand, *, out: Any = None) -> Tensor:
    """The elements of x where the bool mask is true, as a vector in row-major order. The two
    broadcast."""

def matmul(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The matrix product. Leading dimensions broadcast, and a vector counts as a row or a
    column."""

def matrix_norm(input: _Operand, ord: _Operand | None = 2, nuclear: bool | None = False, *, out: Any = None) -> Tensor:
    """A norm of the matrices in the last two dimensions. An order of 1 or infinity gives the
    greatest sum of magnitudes in a column or a row, and 2 the greatest singular value; their
    negatives give the least. `nuclear` sums the singular values instead."""

def matrix_power(input: _Operand, n: int, *, out: Any = None) -> Tensor:
    """Each square matrix to the power n. A negative power is that of the inverse."""

def max(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None, out: Any = None) -> Any:
    """The greatest element; or that along dim, with its index; or with a tensor, maximum."""

def max_along(input: _Operand, dim: int, keepdim: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """The greatest element along dim, and its index."""

def max_pool1d(input: _Operand, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: bool | None = False, *, out: Any = None) -> Tensor:
    """The greatest element of each window of [batch, channels, length]."""

def max_pool2d(input: _Operand, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """The greatest element of each window of [batch, channels, h, w]."""

def max_pool2d_with_indices(input: _Operand, kernel_size: _Dims, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """max_pool2d, and each winner's int64 index in its plane."""

def max_pool3d(input: _Operand, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: bool | None = False, *, out: Any = None) -> Tensor:
    """The greatest element of each window of a volume."""

def max_pool3d_with_indices(input: _Operand, kernel_size: _Dims = None, stride: _Dims = None, padding: _Dims = None, dilation: _Dims = None, ceil_mode: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """max_pool3d, and each winner's int64 index in its volume."""

def maximum(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The greater of x and y; NaN if either is."""

def maximum_(input: _Operand, other: _Operand) -> Tensor:
    """The greater of x and y; NaN if either is."""

def mean(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The mean over dim."""

def median(input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None) -> Any:
    """The middle element, or the lower of two; along a dimension, with its index."""

def median_along(input: _Operand, dim: int | None = -1, keepdim: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """The middle element along dim, or the lower of two, and its index. It is NaN if any is."""

def meshgrid(*tensors: Any, indexing: str | None = None, out: Any = None) -> tuple[Tensor, ...]:
    """Views in which vector i runs along dimension i. With "xy" the first two dimensions
    swap."""

def min(input: Tensor, dim: Any = None, keepdim: bool = False, *, other: Any = None, out: Any = None) -> Any:
    """The least element; or that along dim, with its index; or with a tensor, minimum."""

def min_along(input: _Operand, dim: int, keepdim: bool | None = False, *, out: Any = None) -> tuple[Tensor, ...]:
    """The least element along dim, and its index."""

def minimum(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """The lesser of x and y; NaN if either is."""

def minimum_(input: _Operand, other: _Operand) -> Tensor:
    """The lesser of x and y; NaN if either is."""

def mish(input: _Operand, *, out: Any = None) -> Tensor:
    """x * tanh(softplus(x))."""

def mish_(input: _Operand) -> Tensor:
    """x * tanh(softplus(x))."""

def mm(input: Tensor, mat2: Tensor, *, out: Any = None) -> Tensor:
    """The product of two matrices."""

def moveaxis(input: _Operand, source: _Dims = None, destination: _Dims = None, *, out: Any = None) -> Tensor:
    """A view in which the dimensions `source` stand at `destination`, and the others keep their
    order."""

def movedim(input: _Operand, source: _Dims = None, destination: _Dims = None, *, out: Any = None) -> Tensor:
    """A view in which the dimensions `source` stand at `destination`, and the others keep their
    order."""

def mse_loss(input: _Operand, target: _Operand, reduction: str | None = 'mean', weight: _Operand | None = None, *, out: Any = None) -> Tensor:
    """The squared difference."""

def msort(input: Tensor, *, out: Any = None) -> Tensor:
    """Sorted along the first dimension."""

def mul(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x * y."""

def mul_(input: _Operand, other: _Operand) -> Tensor:
    """x * y."""

def multi_head_attention(query: _Operand, key: _Operand, value: _Operand, in_proj_weight: _Operand | None = None, in_proj_bias: _Operand | None = None, allowed: _Operand | None = None, key_padding_mask: _Operand | None = None, num_heads: int | None = None, dropout_p: _Operand | None = 0, batch_first: bool | None = True, is_causal: bool | None = False, *, out: Any = None) -> Tensor:
    """Attention with several heads, before the output projection. Each of query, key and value
    is [..., length, width], or without batch_first [length, batch, width]. in_proj_weight, [3 *
    width, width], projects them first if it is given. `allowed` is true where a query may see a
    key, and key_padding_mask, [..., keys], where none may; either may hold reals to add to the
    scores instead."""

def multi_head_attention_with_weights(query: _Operand, key: _Operand, value: _Operand, in_proj_weight: _Operand | None = None, in_proj_bias: _Operand | None = None, allowed: _Operand | None = None, key_padding_mask: _Operand | None = None, num_heads: int | None = None, dropout_p: _Operand | None = 0, batch_first: bool | None = True, *, out: Any = None) -> tuple[Tensor, ...]:
    """As multi_head_attention, and also gives the attention weights, [..., heads, queries,
    keys], which the other never holds."""

def multi_margin_loss(input: _Operand, target: _Operand, weight: _Operand | None = None, p: int | None = 1, margin: _Operand | None = 1, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """For scores [n, classes]: the sum over the other classes of max(0, margin - the target's
    score + theirs) ^ p, over the number of classes, times the target's weight."""

def multilabel_soft_margin_loss(input: _Operand, target: _Operand, weight: _Operand | None = None, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The binary cross-entropy of logits, weighted, and averaged over the last dimension."""

def multinomial(input: _Operand, num_samples: int, replacement: bool | None = False, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Draws int64 indices from each row of weights, in proportion."""

def multiply(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x * y."""

def multiply_(input: _Operand, other: _Operand) -> Tensor:
    """x * y."""

def mv(input: Tensor, vec: Tensor, *, out: Any = None) -> Tensor:
    """The product of a matrix and a vector."""

def nan_to_num(input: _Operand, nan: _Operand | None = 0, posinf: _Operand | None = None, neginf: _Operand | None = None, *, out: Any = None) -> Tensor:
    """x with numbers in place of NaN and the infinities. For those, a NaN means the dtype's
    largest and lowest."""

def nan_to_num_(input: _Operand, nan: _Operand | None = 0, posinf: _Operand | None = None, neginf: _Operand | None = None) -> Tensor:
    """x with numbers in place of NaN and the infinities. For those, a NaN means the dtype's
    largest and lowest."""

def nanmean(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The mean over dim of the elements that are not NaN."""

def nanquantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = 'linear', out: Any = None) -> Tensor:
    """As quantile, and leaves NaN out."""

def nansum(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The sum over dim, in which NaN counts as 0."""

def narrow(input: _Operand, dim: int, start: int, length: int, *, out: Any = None) -> Tensor:
    """A view of `length` entries from `start` along dim."""

def ne(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x != y."""

def ne_(input: _Operand, other: _Operand) -> Tensor:
    """x != y."""

def neg(input: _Operand, *, out: Any = None) -> Tensor:
    """-x."""

def neg_(input: _Operand) -> Tensor:
    """-x."""

def negative(input: _Operand, *, out: Any = None) -> Tensor:
    """-x."""

def negative_(input: _Operand) -> Tensor:
    """-x."""

def newton_schulz(input: _Operand, steps: int | None = 5, a: _Operand | None = 3.4445, b: _Operand | None = -4.775, c: _Operand | None = 2.0315, eps: _Operand | None = 1e-07, *, out: Any = None) -> Tensor:
    """Brings a matrix near to the closest orthogonal one, by so many steps of X = a X + (b G +
    c G G) X with G = X X^T, as the Muon optimizer does."""

def nll_loss(input: _Operand, target: _Operand, weight: _Operand | None = None, ignore_index: int | None = -100, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """-x[target], for log-probabilities [n, classes, ...]."""

def nonzero(input: Tensor, *, as_tuple: bool = False, out: Any = None) -> Any:
    """int64 [n, rank]: the index of each element that is not 0."""

def norm(input: Tensor, p: Any = 'fro', dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The p-norm of the elements over dim, or with "nuc" the nuclear norm of matrices."""

def normal(mean: Any = 0.0, std: Any = 1.0, size: Any = None, *, generator: Generator | None = None, out: Any = None, **keywords: Any) -> Tensor:
    """Normal draws with these means and standard deviations. Two numbers need a size."""

def normal_like(like: _Operand, mean: _Operand | None = 0, std: _Operand | None = 1, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Normal draws with this mean and standard deviation, in the shape and dtype of `like`."""

def normalize(input: _Operand, p: _Operand | None = 2, dim: _Dims = 1, eps: _Operand | None = 1e-12, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """x / max(the p-norm of x over dim, eps)."""

def not_equal(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x != y."""

def not_equal_(input: _Operand, other: _Operand) -> Tensor:
    """x != y."""

def numel(input: Tensor, *, out: Any = None) -> int:
    """The number of elements."""

def one_hot(input: _Operand, num_classes: int | None = -1, *, out: Any = None) -> Tensor:
    """int64 rows with a 1 at each class's index."""

def orthogonal_like(like: _Operand, gain: _Operand | None = 1, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """A random matrix with orthonormal rows or columns, times the gain, in the shape and dtype
    of `like`, whose later dimensions count as one."""

def outer(input: _Operand, vec2: _Operand, *, out: Any = None) -> Tensor:
    """The matrix of each element of one vector times each of another."""

def pad(input: _Operand, pad: _Dims, mode: str | None = 'constant', value: _Operand | None = 0, *, out: Any = None) -> Tensor:
    """A copy with more entries before and after: a pair of amounts for the last dimension, then
    for the one before it, and so on."""

def pad_sequence(sequences: Sequence[Tensor | None], padding_value: _Operand | None = 0, batch_first: bool | None = False, padding_side: str | None = 'right', *, out: Any = None) -> Tensor:
    """Pads sequences [length, ...] to the longest one's length, and stacks them as [longest,
    count, ...], or with batch_first as [count, longest, ...]."""

def pairwise_distance(x1: _Operand, x2: _Operand, p: _Operand | None = 2, eps: _Operand | None = 1e-06, keepdim: bool | None = False, *, out: Any = None) -> Tensor:
    """The p-norm of x1 - x2 + eps along the last dimension."""

def permute(input: _Operand, dims: _Dims, *more: int, out: Any = None) -> Tensor:
    """A view whose dimension i is dims[i] of x."""

def pinv(input: _Operand, atol: _Operand | None = 0, rtol: _Operand | None = None, *, out: Any = None) -> Tensor:
    """The pseudoinverse. Singular values up to max(atol, rtol * the greatest) count as 0. An
    rtol of NaN means 0 if there is an atol, and else the dtype's precision times the longer
    side."""

def pinverse(input: Tensor, rcond: float = 1e-15, *, out: Any = None) -> Tensor:
    """The pseudoinverse. Singular values up to rcond times the greatest count as 0."""

def pixel_shuffle(input: _Operand, upscale_factor: int, *, out: Any = None) -> Tensor:
    """Rearranges [..., channels * r * r, h, w] as [..., channels, h * r, w * r], where r is the
    factor."""

def pixel_unshuffle(input: _Operand, downscale_factor: int, *, out: Any = None) -> Tensor:
    """The inverse of pixel_shuffle."""

def poisson_nll_loss(input: _Operand, target: _Operand, log_input: bool | None = True, full: bool | None = False, eps: _Operand | None = 1e-08, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """The negative log-likelihood of Poisson counts, for rates x or with log_input their
    logarithms. `full` adds Stirling's term for log(target!)."""

def polygamma(n: int, input: Tensor, *, out: Any = None) -> Tensor:
    """Derivative number n of digamma."""

def polygamma_(input: _Operand, n: int) -> Tensor:
    """Derivative number n of digamma."""

def positive(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself."""

def pow(input: _Operand, exponent: _Operand, *, out: Any = None) -> Tensor:
    """x to a power."""

def pow_(input: _Operand, exponent: _Operand) -> Tensor:
    """x to a power."""

def prelu(input: _Operand, weight: _Operand, *, out: Any = None) -> Tensor:
    """x if that is positive, else weight * x. There is one weight, or one for each channel of
    [n, channels, ...]."""

def prod(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The product over dim. Integers and bools give int64."""

def put(input: Tensor, index: Tensor, source: Tensor, accumulate: bool = False, *, out: Any = None) -> Tensor:
    """A copy with `source` written or added at these positions in row-major order."""

def qr(input: Tensor, some: bool = True, *, out: Any = None) -> return_types.linalg_qr:
    """linalg.qr, which is complete unless `some`."""

def quantile(input: Tensor, q: Any, dim: int | None = None, keepdim: bool = False, *, interpolation: str = 'linear', out: Any = None) -> Tensor:
    """The quantiles q, from 0 to 1, of all elements or along dim."""

def quantize(input: _Operand, type: str, *, out: Any = None) -> Tensor:
    """Blocks of q8_0 or q4_0 along the last dimension, as uint8."""

def quantized_embedding(input: _Operand, weight: _Operand, type: str, dtype: _types.dtype | None = None, *, out: Any = None) -> Tensor:
    """embedding, with a frozen table [rows, bytes] of quantized blocks of this type."""

def quantized_linear(input: _Operand, weight: _Operand, bias: _Operand | None = None, type: str | None = None, *, out: Any = None) -> Tensor:
    """linear, with a frozen weight [out, bytes] of quantized blocks of this type."""

def rad2deg(input: _Operand, *, out: Any = None) -> Tensor:
    """Radians as degrees."""

def rad2deg_(input: _Operand) -> Tensor:
    """Radians as degrees."""

def ravel(input: Tensor, *, out: Any = None) -> Tensor:
    """As a contiguous vector."""

def real(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself, since none is complex."""

def reciprocal(input: _Operand, *, out: Any = None) -> Tensor:
    """1 / x."""

def reciprocal_(input: _Operand) -> Tensor:
    """1 / x."""

def reduce_as(input: _Operand, like: _Operand, *, out: Any = None) -> Tensor:
    """Sums x down to the shape of `like`: the reverse of broadcasting."""

def relu(input: _Operand, *, out: Any = None) -> Tensor:
    """max(x, 0)."""

def relu6(input: _Operand, *, out: Any = None) -> Tensor:
    """Clamps each element to the range from 0 to 6."""

def relu6_(input: _Operand) -> Tensor:
    """Clamps each element to the range from 0 to 6."""

def relu_(input: _Operand) -> Tensor:
    """max(x, 0)."""

def remainder(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """What floor_divide leaves, which has the sign of y."""

def remainder_(input: _Operand, other: _Operand) -> Tensor:
    """What floor_divide leaves, which has the sign of y."""

def renorm(input: _Operand, p: _Operand | None = 2, dim: int | None = 0, maxnorm: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """Scales each entry along dim down, where its p-norm is above maxnorm."""

def renorm_(input: _Operand, p: _Operand | None = 2, dim: int | None = 0, maxnorm: _Operand | None = 1) -> Tensor:
    """Scales each entry along dim down, where its p-norm is above maxnorm."""

def repeat(input: _Operand, repeats: _Dims, *more: int, out: Any = None) -> Tensor:
    """A copy with x so many times along each dimension."""

def repeat_each(input: _Operand, repeats: _Operand, dim: int | None = 0, *, out: Any = None) -> Tensor:
    """A copy with each entry along dim as many times in a row as `repeats` says for it."""

def repeat_interleave(input: Tensor, repeats: Any = None, dim: int | None = None, *, output_size: int | None = None, out: Any = None) -> Tensor:
    """A copy with each element, or entry along dim, so many times in a row. With only counts,
    it repeats their indices."""

def reshape(input: _Operand, shape: _Dims, *more: int, out: Any = None) -> Tensor:
    """The same elements in another shape, in which one size may be -1. It is a view where
    strides allow."""

def reshape_as(input: _Operand, like: _Operand, *, out: Any = None) -> Tensor:
    """reshape to the shape of `like`."""

def resize_as_(input: Tensor, the_template: Tensor, *, memory_format: Any = None) -> Tensor:
    """resize_, to the other's shape."""

def resolve_conj(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself, since none is complex."""

def resolve_neg(input: Tensor, *, out: Any = None) -> Tensor:
    """The tensor itself, since none is complex."""

def result_type(tensor1: Any, tensor2: Any, *, out: Any = None) -> _types.dtype:
    """The dtype that arithmetic on these tensors or numbers gives."""

def rms_norm(input: _Operand, normalized_shape: _Dims = None, weight: _Operand | None = None, eps: _Operand | None = None, *, out: Any = None) -> Tensor:
    """x / sqrt(mean(x * x) + eps) * weight, over the last dimensions."""

def rnn_layer(input: _Operand, hidden: _Operand, input_weight: _Operand, hidden_weight: _Operand, input_bias: _Operand | None = None, hidden_bias: _Operand | None = None, relu: bool | None = False, reverse: bool | None = False, *, out: Any = None) -> Tensor:
    """Each step's state tanh(linear(x[t]) + linear(the state before)), or with relu, for x
    [steps, batch, in] and a first state [batch, width]. `reverse` starts at the end."""

def roll(input: _Operand, shifts: _Dims = None, dims: _Dims = None, *, out: Any = None) -> Tensor:
    """A copy whose entries are moved on by `shifts` along `dims`, and wrap around. With no
    dimensions, x counts as a vector."""

def rope(input: _Operand, cos: _Operand, sin: _Operand, interleaved: bool | None = False, inverse: bool | None = False, *, out: Any = None) -> Tensor:
    """Rotary position embedding: turns each pair of x [..., width] by an angle, whose cos and
    sin are [..., width / 2]. Pair i is elements i and i + width / 2, or if interleaved 2i and
    2i + 1."""

def rot90(input: _Operand, k: int | None = 1, dims: _Dims = None, *, out: Any = None) -> Tensor:
    """A copy that is turned k quarter turns, from the first of two dimensions toward the
    second."""

def round(input: Tensor, *, decimals: int = 0, out: Any = None) -> Tensor:
    """Rounds to so many decimal places, with ties to even."""

def round_(input: Tensor, *, decimals: int = 0) -> Tensor:
    """Rounds to the nearest whole number, with ties to even."""

def round_decimals(input: _Operand, decimals: int, *, out: Any = None) -> Tensor:
    """Rounds to so many decimal places, with ties to even. A negative number counts places
    before the point."""

def round_decimals_(input: _Operand, decimals: int) -> Tensor:
    """Rounds to so many decimal places, with ties to even. A negative number counts places
    before the point."""

def row_stack(tensors: Sequence[Tensor | None], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 0. A vector counts as one row."""

def rsqrt(input: _Operand, *, out: Any = None) -> Tensor:
    """1 / sqrt(x)."""

def rsqrt_(input: _Operand) -> Tensor:
    """1 / sqrt(x)."""

def rsub(input: Tensor, other: Any, *, alpha: float = 1, out: Any = None) -> Tensor:
    """other - alpha * input."""

def scaled_dot_product_attention(query: _Operand, key: _Operand, value: _Operand, attn_mask: _Operand | None = None, dropout_p: _Operand | None = 0, is_causal: bool | None = False, scale: _Operand | None = None, enable_gqa: bool | None = False, causal_offset: int | None = 0, *, out: Any = None) -> Tensor:
    """softmax(query @ key^T * scale + mask) @ value. A bool mask is true where a query may see
    a key."""

def scatter(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None, out: Any = None) -> Tensor:
    """For dim 1, x with x[i][index[i][j]] = source[i][j]."""

def scatter_(input: Tensor, dim: int, index: Tensor, src: Any = None, *, value: Any = None, reduce: str | None = None) -> Tensor:
    """For dim 1, x with x[i][index[i][j]] = source[i][j]."""

def scatter_add(input: _Operand, dim: int, index: _Operand, source: _Operand, *, out: Any = None) -> Tensor:
    """As scatter, but adds."""

def scatter_add_(input: _Operand, dim: int, index: _Operand, source: _Operand) -> Tensor:
    """As scatter, but adds."""

def scatter_reduce(input: _Operand, dim: int, index: _Operand, source: _Operand, reduce: str | None = 'sum', include_self: bool | None = True, *, out: Any = None) -> Tensor:
    """As scatter, but combines all of the elements for one position, with the one that is there
    if include_self."""

def scatter_reduce_(input: _Operand, dim: int, index: _Operand, source: _Operand, reduce: str | None = 'sum', include_self: bool | None = True) -> Tensor:
    """As scatter, but combines all of the elements for one position, with the one that is there
    if include_self."""

def searchsorted(sorted_sequence: Tensor, input: Any, *, out_int32: bool = False, right: bool = False, side: str | None = None, sorter: Tensor | None = None, out: Any = None) -> Tensor:
    """The int64 index at which each value would go into a sorted vector, or into its own row of
    sorted ones: before equal elements, or if `right` after them."""

def select(input: _Operand, dim: int, index: int, *, out: Any = None) -> Tensor:
    """A view of one entry along dim, without that dimension."""

def select_scatter(input: Tensor, src: Tensor, dim: int, index: int, *, out: Any = None) -> Tensor:
    """A copy in which `src` takes the place of what select would view."""

def selu(input: _Operand, *, out: Any = None) -> Tensor:
    """The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733)."""

def selu_(input: _Operand) -> Tensor:
    """The scaled ELU of self-normalising networks: 1.0507 * elu(x, 1.6733)."""

def sgn(input: _Operand, *, out: Any = None) -> Tensor:
    """-1, 0 or 1."""

def sgn_(input: _Operand) -> Tensor:
    """-1, 0 or 1."""

def sigmoid(input: _Operand, *, out: Any = None) -> Tensor:
    """1 / (1 + exp(-x))."""

def sigmoid_(input: _Operand) -> Tensor:
    """1 / (1 + exp(-x))."""

def sign(input: _Operand, *, out: Any = None) -> Tensor:
    """-1, 0 or 1."""

def sign_(input: _Operand) -> Tensor:
    """-1, 0 or 1."""

def signbit(input: _Operand, *, out: Any = None) -> Tensor:
    """Whether each element has its sign bit set, as -0 does."""

def silu(input: _Operand, *, out: Any = None) -> Tensor:
    """x * sigmoid(x)."""

def silu_(input: _Operand) -> Tensor:
    """x * sigmoid(x)."""

def sin(input: _Operand, *, out: Any = None) -> Tensor:
    """The sine."""

def sin_(input: _Operand) -> Tensor:
    """The sine."""

def sinc(input: _Operand, *, out: Any = None) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""

def sinc_(input: _Operand) -> Tensor:
    """sin(pi x) / (pi x), and 1 at 0."""

def sinh(input: _Operand, *, out: Any = None) -> Tensor:
    """The hyperbolic sine."""

def sinh_(input: _Operand) -> Tensor:
    """The hyperbolic sine."""

def slice(input: _Operand, dim: int | None = 0, start: int | None = 0, end: int | None = None, step: int | None = 1, *, out: Any = None) -> Tensor:
    """The view start:end:step along dim."""

def slice_scatter(input: Tensor, src: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1, *, out: Any = None) -> Tensor:
    """A copy in which `src` takes the place of a slice along dim."""

def slogdet(input: Tensor, *, out: Any = None) -> return_types.linalg_slogdet:
    """The sign of each square matrix's determinant, and the logarithm of its magnitude."""

def smooth_l1_loss(input: _Operand, target: _Operand, reduction: str | None = 'mean', beta: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """The Huber loss with delta = beta, divided by beta: quadratic for a difference below beta,
    and the L1 loss less beta / 2 from there on."""

def soft_margin_loss(input: _Operand, target: _Operand, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """log(1 + exp(-target * x)), for targets of 1 or -1."""

def softmax(input: Tensor, dim: int, dtype: _types.dtype | None = None, *, out: Any = None) -> Tensor:
    """exp(x) / sum(exp(x)) along dim."""

def softplus(input: _Operand, beta: _Operand | None = 1, threshold: _Operand | None = 20, *, out: Any = None) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

def softplus_(input: _Operand, beta: _Operand | None = 1, threshold: _Operand | None = 20) -> Tensor:
    """log(1 + exp(beta * x)) / beta, or x where beta * x is above the threshold."""

def softshrink(input: _Operand, lambd: _Operand | None = 0.5, *, out: Any = None) -> Tensor:
    """x moved toward 0 by lambd, and no further than to 0."""

def softsign(input: _Operand, *, out: Any = None) -> Tensor:
    """x / (1 + |x|)."""

def solve(input: _Operand, b: _Operand, *, out: Any = None) -> Tensor:
    """The solution of x @ result = b, for square matrices x and right sides b [..., n, k]. It
    fails for a singular matrix."""

def solve_triangular(input: _Operand, b: _Operand, upper: bool | None = False, unitriangular: bool | None = False, *, out: Any = None) -> Tensor:
    """As solve, and reads only one triangle of x; with `unitriangular`, not even its diagonal,
    which counts as ones."""

def sort(input: Tensor, dim: int = -1, descending: bool = False, stable: bool = False, *, out: Any = None) -> return_types.ValuesAndIndices:
    """The elements in order along dim, and their indices. It is always stable."""

def split(input: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None, out: Any = None) -> tuple[Tensor, ...]:
    """Views of parts along dim: of one size, or of each size in a list."""

def split_with_sizes(input: _Operand, sizes: _Dims, dim: int | None = 0, *, out: Any = None) -> tuple[Tensor, ...]:
    """Views of parts of these sizes along dim."""

def sqrt(input: _Operand, *, out: Any = None) -> Tensor:
    """The square root."""

def sqrt_(input: _Operand) -> Tensor:
    """The square root."""

def square(input: Tensor, *, out: Any = None) -> Tensor:
    """input * input."""

def square_(input: Tensor) -> Tensor:
    """square, in place."""

def squeeze(input: Tensor, *dims: Any, dim: Any = None, out: Any = None) -> Tensor:
    """A view without those of the dimensions that have size 1."""

def stack(tensors: Sequence[Tensor | None], dim: int | None = 0, *, out: Any = None) -> Tensor:
    """The tensors side by side along a new dimension."""

def standard_gamma(input: _Operand, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Draws from the gamma distributions with these concentrations and a rate of 1. They have
    the gradient of the implicit reparameterisation."""

def std(input: Tensor, dim: _Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: float | None = None, out: Any = None) -> Tensor:
    """The standard deviation over dim."""

def std_mean(input: Tensor, dim: _Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, out: Any = None, **rest: Any) -> tuple[Tensor, Tensor]:
    """std and mean."""

def sub(input: _Operand, other: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x - alpha * y."""

def sub_(input: _Operand, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x - alpha * y."""

def subtract(input: _Operand, other: _Operand, alpha: _Operand | None = 1, *, out: Any = None) -> Tensor:
    """x - alpha * y."""

def subtract_(input: _Operand, other: _Operand, alpha: _Operand | None = 1) -> Tensor:
    """x - alpha * y."""

def sum(input: Tensor, dim: _Dims = None, keepdim: bool = False, *, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The sum over dim. Integers and bools give int64."""

def sum_to_size(input: _Operand, size: _Dims, *more: int, out: Any = None) -> Tensor:
    """Sums x down to a shape: the reverse of broadcasting."""

def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Any = None) -> return_types.svd:
    """linalg.svd with V in place of its transpose. Without compute_uv, U and V are zeros."""

def svd_lowrank(A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None, *, out: Any = None) -> tuple[Tensor, Tensor, Tensor]:
    """About the first q singular values and vectors of A - M, by the randomised subspace
    iteration of Halko et al. (2009)."""

def swapaxes(input: _Operand, dim0: int, dim1: int, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""

def swapdims(input: _Operand, dim0: int, dim1: int, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""

def swiglu(gate: _Operand, up: _Operand, *, out: Any = None) -> Tensor:
    """silu(gate) * up: the product of a gated MLP, in one pass."""

def t(input: Tensor, *, out: Any = None) -> Tensor:
    """A matrix's transpose."""

def take(input: Tensor, index: Tensor, *, out: Any = None) -> Tensor:
    """The elements at these positions in row-major order."""

def take_along_dim(input: Tensor, indices: Tensor, dim: int | None = None, *, out: Any = None) -> Tensor:
    """gather, with x and the indices broadcast in every other dimension. A negative index
    counts from the end."""

def tan(input: _Operand, *, out: Any = None) -> Tensor:
    """The tangent."""

def tan_(input: _Operand) -> Tensor:
    """The tangent."""

def tanh(input: _Operand, *, out: Any = None) -> Tensor:
    """The hyperbolic tangent."""

def tanh_(input: _Operand) -> Tensor:
    """The hyperbolic tangent."""

def tanhshrink(input: _Operand, *, out: Any = None) -> Tensor:
    """x - tanh(x)."""

def tensor_split(input: Tensor, indices_or_sections: Any, dim: int = 0, *, out: Any = None) -> tuple[Tensor, ...]:
    """Views of so many parts along dim, as equal as they can be; or of those between
    indices."""

def tensordot(a: Tensor, b: Tensor, dims: Any = 2, *, out: Any = None) -> Tensor:
    """The sum of products over a's last and b's first dimensions, or over two lists of them."""

def threshold(input: _Operand, threshold: _Operand | None = 0, value: _Operand | None = 0, *, out: Any = None) -> Tensor:
    """x where that is above the threshold, and else `value`."""

def threshold_(input: _Operand, threshold: _Operand | None = 0, value: _Operand | None = 0) -> Tensor:
    """x where that is above the threshold, and else `value`."""

def tile(input: _Operand, dims: _Dims, *more: int, out: Any = None) -> Tensor:
    """As repeat, and takes fewer counts for the last dimensions."""

def topk(input: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True, *, out: Any = None) -> return_types.ValuesAndIndices:
    """The k greatest or least elements along dim, and their indices. They are always sorted."""

def total_norm(tensors: Sequence[Tensor | None], norm_type: _Operand | None = 2, *, out: Any = None) -> Tensor:
    """The norm of all the tensors' elements, as if they were one vector, in at least
    float32."""

def trace(input: _Operand, *, out: Any = None) -> Tensor:
    """The sum of a matrix's diagonal."""

def transpose(input: _Operand, dim0: int, dim1: int, *, out: Any = None) -> Tensor:
    """A view with two dimensions swapped."""

def tril(input: _Operand, diagonal: int | None = 0, *, out: Any = None) -> Tensor:
    """A copy with zeros above a diagonal."""

def tril_(input: _Operand, diagonal: int | None = 0) -> Tensor:
    """A copy with zeros above a diagonal."""

def tril_indices(row: int, col: int, offset: int = 0, *, out: Any = None, **keywords: Any) -> Tensor:
    """[2, n]: the rows and columns of a matrix's lower triangle."""

def triplet_margin_loss(anchor: _Operand, positive: _Operand, negative: _Operand, margin: _Operand | None = 1, p: _Operand | None = 2, eps: _Operand | None = 1e-06, swap: bool | None = False, reduction: str | None = 'mean', *, out: Any = None) -> Tensor:
    """max(0, margin + the anchor's distance from the positive - that from the negative). With
    `swap`, the positive's distance from the negative counts if it is less."""

def triu(input: _Operand, diagonal: int | None = 0, *, out: Any = None) -> Tensor:
    """A copy with zeros below a diagonal."""

def triu_(input: _Operand, diagonal: int | None = 0) -> Tensor:
    """A copy with zeros below a diagonal."""

def triu_indices(row: int, col: int, offset: int = 0, *, out: Any = None, **keywords: Any) -> Tensor:
    """[2, n]: the rows and columns of a matrix's upper triangle."""

def true_divide(input: Any, other: Any, *, rounding_mode: str | None = None, out: Any = None) -> Tensor:
    """input / other, or that rounded down ("floor") or toward 0 ("trunc")."""

def true_divide_(input: Tensor, other: Any, *, rounding_mode: str | None = None) -> Tensor:
    """x / y. Integers give reals."""

def trunc(input: _Operand, *, out: Any = None) -> Tensor:
    """Rounds toward 0."""

def trunc_(input: _Operand) -> Tensor:
    """Rounds toward 0."""

def trunc_divide(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x / y, rounded toward 0."""

def trunc_divide_(input: _Operand, other: _Operand) -> Tensor:
    """x / y, rounded toward 0."""

def truncated_normal_like(like: _Operand, mean: _Operand | None = 0, std: _Operand | None = 1, low: _Operand | None = -2, high: _Operand | None = 2, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Normal draws with this mean and standard deviation, given that they lie from low to high,
    in the shape and dtype of `like`."""

def unbind(input: _Operand, dim: int | None = 0, *, out: Any = None) -> tuple[Tensor, ...]:
    """A view of each entry along dim."""

def unflatten(input: _Operand, dim: int, sizes: _Dims, *, out: Any = None) -> Tensor:
    """A view in which dim is split into these sizes."""

def unfold(input: _Operand, dimension: int | None = 0, size: int | None = None, step: int | None = None, *, out: Any = None) -> Tensor:
    """A view of the windows of `size` entries along a dimension, `step` apart. A new last
    dimension runs along each window."""

def uniform_like(like: _Operand, low: _Operand | None = 0, high: _Operand | None = 1, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Uniform draws from low to high, in the shape and dtype of `like`."""

def unique(input: Tensor, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None, *, out: Any = None) -> Any:
    """The distinct elements, or entries along dim, in order. It can also give each element's
    index among those, and how often each occurs."""

def unique_consecutive(input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None, *, out: Any = None) -> Any:
    """As unique, and merges only neighbours."""

def unravel_index(indices: Tensor, shape: int | Sequence[int], *, out: Any = None) -> tuple[Tensor, ...]:
    """Positions in row-major order, as an index for each dimension."""

def unsafe_chunk(input: _Operand, chunks: int, dim: int | None = 0, *, out: Any = None) -> tuple[Tensor, ...]:
    """Views of up to so many parts along dim, as equal as they can be."""

def unsafe_split(input: Tensor, split_size_or_sections: Any = None, dim: int = 0, *, split_size: Any = None, out: Any = None) -> tuple[Tensor, ...]:
    """Views of parts along dim: of one size, or of each size in a list."""

def unsqueeze(input: _Operand, dim: int, *, out: Any = None) -> Tensor:
    """A view with a new dimension of size 1."""

def var(input: Tensor, dim: _Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, correction: float | None = None, out: Any = None) -> Tensor:
    """The variance over dim: the sum of squares, over their number less the correction."""

def var_mean(input: Tensor, dim: _Dims = None, unbiased: bool | None = None, keepdim: bool = False, *, out: Any = None, **rest: Any) -> tuple[Tensor, Tensor]:
    """var and mean."""

def variance_scaling(like: _Operand, gain: _Operand | None = 1, mode: str | None = 'fan_in', uniform: bool | None = False, *, generator: Generator | None = None, out: Any = None) -> Tensor:
    """Draws for a weight like [out, in, ...], with mean 0 and a standard deviation of gain /
    sqrt(fan). With fan_avg that is Xavier initialisation, and otherwise Kaiming's."""

def vdot(input: Tensor, tensor: Tensor, *, out: Any = None) -> Tensor:
    """The inner product of two vectors."""

def vector_norm(input: _Operand, ord: _Operand | None = 2, dim: _Dims = None, keepdim: bool | None = False, *, out: Any = None) -> Tensor:
    """sum(|x| ^ ord) ^ (1 / ord) over dim."""

def view(input: Tensor, *shape: Any, size: Any = None, dtype: _types.dtype | None = None, out: Any = None) -> Tensor:
    """The same memory in another shape, in which one size may be -1; or as another dtype."""

def vsplit(input: Tensor, indices_or_sections: Any, *, out: Any = None) -> tuple[Tensor, ...]:
    """tensor_split into equal parts along dimension 0."""

def vstack(tensors: Sequence[Tensor | None], *, out: Any = None) -> Tensor:
    """Joins tensors along dimension 0. A vector counts as one row."""

def where(condition: Tensor, input: Any = None, other: Any = None, *, out: Any = None) -> Any:
    """`input` where the condition is true, and `other` elsewhere; or with neither, the indices
    at which it is true."""

def xlogy(input: _Operand, other: _Operand, *, out: Any = None) -> Tensor:
    """x * log(y), and 0 where x is 0 and y is no NaN."""

def xlogy_(input: _Operand, other: _Operand) -> Tensor:
    """x * log(y), and 0 where x is 0 and y is no NaN."""

def zero_(input: Tensor) -> Tensor:
    """Overwrites every element with 0."""

BFloat16Tensor: Any
BoolTensor: Any
ByteTensor: Any
CharTensor: Any
DoubleTensor: Any
FloatTensor: Any
HalfTensor: Any
IntTensor: Any
LongTensor: Any
ShortTensor: Any
