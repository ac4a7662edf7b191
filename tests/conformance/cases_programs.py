"""Random programs of views and in-place writes. Whatever PyTorch accepts, we must, and alike."""

from harness import case

VIEWS = {
    "transpose": lambda draw, x: x.transpose(draw.dim(x.dim()), draw.dim(x.dim())),
    "slice": lambda draw, x: (
        x[..., draw.randint(0, 1) :: draw.randint(1, 2)] if x.dim() else x[None]
    ),
    "narrow": lambda draw, x: x[: max(len(x) - 1, 1)] if x.dim() else x.view(1),
    "select": lambda draw, x: x.select(draw.dim(x.dim()), 0) if x.dim() and x.numel() else x,
    "unsqueeze": lambda draw, x: x.unsqueeze(draw.dim(x.dim() + 1)) if x.dim() < 4 else x.squeeze(),
    "permute": lambda draw, x: x.permute(draw.sample(range(x.dim()), x.dim())),
    "reshape": lambda draw, x: x.reshape(x.shape[::-1]),
    "flatten": lambda draw, x: x.flatten(),
}
PURE = (
    lambda draw, x, y: x * y,
    lambda draw, x, y: x + y,
    lambda draw, x, y: x.tanh(),
    lambda draw, x, y: x.sin() - y,
    lambda draw, x, y: x.clone(),
    lambda draw, x, y: x.softmax(-1),
    lambda draw, x, y: draw.F.gelu(x),
    lambda draw, x, y: x.maximum(y * 0.9),
    lambda draw, x, y: draw.lib.stack([x, y]).sum(0),
    lambda draw, x, y: draw.F.layer_norm(x, x.shape[-1:], eps=0.5) if x.dim() else x.exp(),
    lambda draw, x, y: draw.F.cross_entropy(x.flatten(), draw.lib.tensor(0)) if x.numel() else x,
    lambda draw, x, y: draw.F.mse_loss(x, y, reduction="none"),
)
WRITES = (
    lambda draw, x, y: x.add_(y, alpha=0.5),
    lambda draw, x, y: x.sub_(y),
    lambda draw, x, y: x.mul_(y),
    lambda draw, x, y: x.div_(y * y + 1),
    lambda draw, x, y: x.mul_(0.7),
    lambda draw, x, y: x.copy_(y),
    lambda draw, x, y: x.fill_(0.3),
    lambda draw, x, y: x.relu_(),
    lambda draw, x, y: x.sigmoid_(),
    lambda draw, x, y: x.sin_(),
    lambda draw, x, y: x.clamp_(-0.45, 0.8),
    lambda draw, x, y: draw.F.leaky_relu(x, 0.2, inplace=True),
    lambda draw, x, y: x.masked_fill_(draw.mask(x.shape), 0.25),
    lambda draw, x, y: x.__setitem__(draw.mask(x.shape), 0.5),
    lambda draw, x, y: x.__setitem__([-1], y[:1]) if x.dim() and len(x) else None,
    lambda draw, x, y: x.scatter_add_(0, draw.lib.zeros_like(y).long(), y),
    lambda draw, x, y: x.triu_() if x.dim() > 1 else x.neg_(),
)


def operand(draw, pool, family, shape):
    """PyTorch's result is undefined if a write overlaps its operand, so a relative is copied."""
    other, other_family = draw.choice(pool)
    if tuple(other.shape) == tuple(shape):
        return other.clone() if other_family == family else other
    return other.sum().tanh() * draw.real(shape)


def program(draw):
    draw.dtype = draw.lib.float64
    shape = [draw.randint(2, 4) for _ in range(draw.randint(1, 3))]
    pool = [(draw.real(shape, grad=number < 2) * 1, number) for number in range(3)]
    for step in range(draw.randint(2, 12)):
        (x, family), kind = draw.choice(pool), draw.random()
        if kind < 0.4:
            pool.append((draw.choice(list(VIEWS.values()))(draw, x), family))
        elif kind < 0.55:
            pool.append((draw.choice(PURE)(draw, x, operand(draw, pool, None, x.shape)), 3 + step))
        else:
            draw.choice(WRITES)(draw, x, operand(draw, pool, family, x.shape))
    return [x * 1 for x, _ in draw.sample(pool, draw.randint(1, len(pool)))]


for number in range(12):
    case(f"programs {number}", kinks=False)(program)
