"""The floating-point operations of each workload's matrix products and convolutions, per step.

A layer with trained weights counts three times, for its result and its two gradients. It counts
twice if it is frozen or is the first.
"""


def product(rows: int, depth: int, columns: int) -> int:
    return 2 * rows * depth * columns


def resnet() -> int:
    def convolution(inputs: int, outputs: int, side: int, taps: int = 9) -> int:
        return product(128 * side * side, inputs * taps, outputs)

    blocks = 6 * convolution(16, 16, 32)
    for channels, side in (32, 16), (64, 8):
        blocks += 5 * convolution(channels, channels, side)
        blocks += convolution(channels // 2, channels, side, taps=9 + 1)  # with the shortcut
    return 2 * convolution(3, 16, 32) + 3 * (blocks + product(128, 64, 10))


TOKENS = 16 * 256
GPT_LAYERS = 6 * product(TOKENS, 256, 12 * 256) + product(TOKENS, 256, 4096)
# Two products forward and four backward, of which the causal mask leaves half.
GPT_ATTENTION = 6 * 3 * product(TOKENS, 256, 256)
LORA_LAYERS = 6 * (product(TOKENS, 256, 8) + product(TOKENS, 8, 768))
# Forward, the slope and the curvature take 1, 1 and 2 products per layer; backward adds twice that.
PINN_PRODUCTS = 12

OPERATIONS = {
    "mlp": 2 * product(2048, 784, 512) + 3 * product(2048, 512, 5 * 512 + 10),
    "cnn": 2 * product(256 * 28 * 28, 9, 32)
    + 3 * (product(256 * 14 * 14, 32 * 9, 64) + product(256, 3136, 128) + product(256, 128, 10)),
    "resnet": resnet(),
    "gpt": 3 * GPT_LAYERS + GPT_ATTENTION,
    # The first block's frozen projection has no gradient to pass on.
    "lora": 2 * GPT_LAYERS - product(TOKENS, 256, 768) + GPT_ATTENTION + 3 * LORA_LAYERS,
    "lstm": 3 * (product(64 * 128, 128 + 3 * 256, 1024) + product(64 * 128, 256, 128)),
    "pinn": PINN_PRODUCTS * product(8192, 64, 3 * 64 + 2),
}
