"""Data sets, and a loader whose position in an epoch can be saved."""

from .datasets import Dataset, DistributedSampler, Subset, TensorDataset
from .loader import DataLoader, default_collate

__all__ = [
    "DataLoader",
    "Dataset",
    "DistributedSampler",
    "Subset",
    "TensorDataset",
    "default_collate",
]
