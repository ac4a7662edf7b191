"""Data sets, samplers, and a loader whose position in an epoch can be saved."""

from ..._paths import add_paths as _add_paths
from . import collation as _collation, datasets as _datasets, samplers as _samplers
from .collation import default_collate, default_convert
from .datasets import (
    ChainDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    StackDataset,
    Subset,
    TensorDataset,
    random_split,
)
from .fetching import WorkerInfo as _WorkerInfo, get_worker_info
from .loader import DataLoader
from .passes import Pass as _Pass
from .samplers import (
    BatchSampler,
    DistributedSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    WeightedRandomSampler,
)

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "StackDataset",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
    "random_split",
]


def _public_in(module: object) -> dict[str, object]:
    return {name: value for name, value in vars(module).items() if name in __all__}


_add_paths(
    __name__,
    {
        "dataloader": {
            **{name: globals()[name] for name in __all__},
            "_BaseDataLoaderIter": _Pass,
            "_InfiniteConstantSampler": _samplers.EndlessSampler,
        },
        "dataset": _public_in(_datasets),
        "sampler": _public_in(_samplers),
        "distributed": {"DistributedSampler": DistributedSampler},
        "_utils.collate": {
            **_public_in(_collation),
            "collate": _collation.collate,
            "collate_tensor_fn": _collation.collate_tensor_fn,
            "default_collate_fn_map": _collation.default_collate_fn_map,
        },
        "_utils.worker": {"WorkerInfo": _WorkerInfo, "get_worker_info": get_worker_info},
    },
)
