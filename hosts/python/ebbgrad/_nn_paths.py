"""The files under nn.modules in which PyTorch has its layers. Libraries import from them, and
pickles name them."""

import re
import sys
from typing import Any

from . import nn, utils
from ._paths import add_paths
from .nn import attention, hooks  # noqa: F401

_PATTERNS = {
    "activation": r"[CGS]?ELU|GLU|Hard.*|(Leaky|P|R)?ReLU6?|(Log)?(Sigmoid|Softmax)(2d)?|Mish|SiLU"
    r"|MultiheadAttention|Soft(min|plus|shrink|sign)|Tanh(shrink)?|Threshold",
    "batchnorm": r"_?BatchNorm(\dd)?|_NormBase",
    "channelshuffle": r"ChannelShuffle",
    "container": r"(Module|Parameter)(Dict|List)|Sequential",
    "conv": r"_?Conv(Transpose)?[\dN]d",
    "distance": r"CosineSimilarity|PairwiseDistance",
    "dropout": r"\w*Dropout(\dd)?",
    "flatten": r"Flatten|Unflatten",
    "fold": r"Fold|Unfold",
    "instancenorm": r"_?InstanceNorm(\dd)?",
    "linear": r"Bilinear|Identity|(NonDynamicallyQuantizable)?Linear",
    "loss": r"\w*Loss",
    "module": r"Module|_IncompatibleKeys",
    "normalization": r"(Group|Layer|LocalResponse|RMS)Norm",
    "padding": r"[A-Z]\w*Pad\dd",
    "pixelshuffle": r"Pixel(S|Uns)huffle",
    "pooling": r"[A-Z]\w*[Pp]ool\dd",
    "rnn": r"(GRU|LSTM|RNN)(Cell)?(Base)?",
    "sparse": r"Embedding(Bag)?",
    "transformer": r"Transformer\w*|_get_activation_fn",
    "upsampling": r"Upsampl\w*",
    "utils": r"_(single|pair|triple|quadruple|ntuple)",
}


def _defined_names() -> dict[str, Any]:
    files = [x for path, x in sys.modules.items() if path.rpartition(".")[0] == nn.__name__]
    return {name: value for x in files for name, value in vars(x).items() if callable(value)}


def _add_nn_paths() -> None:
    names = {**_defined_names(), "_IncompatibleKeys": nn.state.IncompatibleKeys}
    for path, pattern in _PATTERNS.items():
        members = {name: x for name, x in names.items() if re.fullmatch(pattern, name)}
        public = {name: x for name, x in members.items() if name in nn.__all__}
        add_paths(nn.__name__, {"modules": public, f"modules.{path}": members})
    add_paths(nn.__name__, {"modules.module": {"_EXTRA_STATE_KEY_SUFFIX": nn.state.EXTRA_STATE}})
    add_paths(utils.__name__, {"hooks": {"RemovableHandle": hooks.RemovableHandle}})


_add_nn_paths()
