"""Checks that PyTorch and ebbgrad read each other's files. It needs a Python that has both."""

import io
import sys
import tempfile
import traceback
import warnings
from collections import Counter, OrderedDict
from functools import partial
from pathlib import Path

import numpy
import torch

import ebbgrad

DTYPES = [
    "float32",
    "float64",
    "float16",
    "bfloat16",
    "int64",
    "int32",
    "int16",
    "int8",
    "uint8",
    "bool",
]


def data(library):
    """The same object in either library."""
    base = library.arange(24.0).reshape(2, 3, 4)
    marked, parameter = library.ones(2), library.nn.Parameter(library.ones(3), requires_grad=False)
    marked.note = parameter.note = "kept"
    state = OrderedDict(weight=base, tied=base)
    state._metadata = {"": {"version": 1}}
    return {
        "dtypes": [library.arange(5).to(getattr(library, name)) for name in DTYPES],
        "views": [base.permute(2, 0, 1), base[1, :, 1::2], base[0, 0].expand(2, 4), base[1, 2, 3]],
        "empty": [library.zeros(0, 3), library.zeros(0, dtype=library.int64)],
        "large": library.arange(700_001),
        "grad": [library.ones(2, requires_grad=True), library.nn.Parameter(library.ones(1, 2))],
        "attributes": [marked, parameter],
        "meta": library.empty(2, 3, device="meta", dtype=library.float16).t(),
        "state": state,
        "names": [library.bfloat16, library.bool, library.Size([2, 3]), library.strided],
        "devices": [library.device("cpu"), library.device("cuda", 1), library.device("meta")],
        "plain": [None, True, -(2**70), 0.5, "é", b"\xff", {1}, (1, [2]), Counter(a=2), 1j],
    }


def describe(value, storages):
    """Plain data that is equal for equal objects of the two libraries."""
    if isinstance(value, (torch.Tensor, ebbgrad.Tensor)):
        layout = tuple(value.shape), value.stride(), value.storage_offset()
        facts = [type(value).__name__, describe(value.dtype, {}), value.requires_grad, layout]
        if value.is_meta or not value.numel():
            return facts
        storage = storages.setdefault(value.untyped_storage().data_ptr(), len(storages))
        return [*facts, value.tolist(), storage, getattr(value, "note", None)]
    if isinstance(value, dict):
        items = [(key, describe(item, storages)) for key, item in value.items()]
        return type(value).__name__, items, getattr(value, "_metadata", None)
    if type(value) in (list, tuple):
        return type(value)(describe(item, storages) for item in value)
    return repr(value).replace("ebbgrad", "torch")


def check_data(writer, reader, path, is_zip, mmap):
    writer.save(data(writer), path, _use_new_zipfile_serialization=is_zip)
    loaded = reader.load(path, weights_only=True, mmap=mmap)
    assert describe(loaded, {}) == describe(data(reader), {})


def check_file_objects(writer, reader, path):
    file = io.BytesIO()
    file.write(b"before")
    writer.save(data(writer), file)
    file.seek(len(b"before"))
    assert describe(reader.load(file), {}) == describe(data(reader), {})


def check_zip64(writer, reader, path):
    """A member's zip64 fields, without the gigabytes that call for them."""
    archive = ebbgrad.serialization._archive
    usual, archive.ZIP64_FROM = archive.ZIP64_FROM, 0
    try:
        check_data(writer, reader, path, is_zip=True, mmap=True)
    finally:
        archive.ZIP64_FROM = usual


def check_unrestricted(writer, reader, path):
    def objects(library):
        functional = library.nn.functional
        return [library.channels_last, library.relu, functional.gelu, library.optim.AdamW]

    generator = writer.Generator().manual_seed(5)
    writer.save([objects(writer), generator, numpy.random.RandomState(1).get_state()], path)
    names, generator, state = reader.load(path, weights_only=False)
    assert names == objects(reader)
    assert generator.initial_seed() == 5
    assert (state[1] == numpy.random.RandomState(1).get_state()[1]).all()


def check_training_state(writer, reader, path):
    def start(library):
        weight = library.nn.Parameter(library.arange(4.0))
        optimizer = library.optim.AdamW([weight], lr=0.1)
        return weight, optimizer, library.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)

    def step(weight, optimizer, scheduler):
        optimizer.zero_grad()
        (weight**3).sum().backward()
        optimizer.step()
        scheduler.step()
        return weight.tolist()

    first, second = start(writer), start(reader)
    step(*first)
    writer.save(
        [first[0], first[1].state_dict(), first[2].state_dict(), writer.get_rng_state()], path
    )
    weight, optimizer, scheduler, random_state = reader.load(path)
    second[0].data.copy_(weight.data)
    second[1].load_state_dict(optimizer)
    second[2].load_state_dict(scheduler)
    reader.set_rng_state(random_state)
    numpy.testing.assert_allclose(step(*second), step(*first), rtol=1e-5)


def layers(nn):
    """Modules, each with the shape of an input."""
    image, sequence = (2, 4, 6, 6), (3, 2, 4)
    convolutions = [
        nn.Conv2d(4, 4, (2, 3), padding="same", padding_mode="reflect"),
        nn.Conv2d(4, 2, 3, padding=(1, 2), padding_mode="circular"),
    ]
    pooling = [nn.MaxPool2d(2), nn.Upsample(scale_factor=2), nn.Flatten()]
    return [
        (nn.Sequential(*convolutions, nn.BatchNorm2d(2), nn.ReLU(), *pooling), image),
        (nn.Sequential(nn.Linear(4, 3), nn.GELU(), nn.Dropout(), nn.LayerNorm(3)), sequence),
        (nn.LSTM(4, 3, num_layers=2, bidirectional=True), sequence),
        (nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True), sequence),
    ]


def check_modules(writer, reader, path):
    for module, shape in layers(writer.nn):
        x = writer.randn(shape)
        writer.save((module.eval(), x), path)
        loaded, same = reader.load(path, weights_only=False)
        with writer.no_grad(), reader.no_grad():
            expected, actual = module(x)[0].tolist(), loaded(same)[0].tolist()
        numpy.testing.assert_allclose(actual, expected, atol=1e-5)
    parameters = writer.nn.ParameterList([writer.ones(1), writer.zeros(1)])
    writer.save(
        writer.nn.ModuleList([parameters, writer.nn.ParameterDict({"a": parameters[1]})]), path
    )
    nn = reader.nn
    with reader.serialization.safe_globals([nn.ModuleList, nn.ParameterList, nn.ParameterDict]):
        loaded = reader.load(path)
    assert [x.item() for x in loaded[0]] == [1, 0] and loaded[-1]["a"] is loaded[0][-1]


def main():
    warnings.simplefilter("ignore")
    checks = [
        partial(check_data, is_zip=True, mmap=False),
        partial(check_data, is_zip=True, mmap=True),
        partial(check_data, is_zip=False, mmap=False),
        check_file_objects,
        check_zip64,
        check_unrestricted,
        check_training_state,
        check_modules,
    ]
    pairs = ((torch, ebbgrad), (ebbgrad, torch))
    runs = [(check, *pair) for check in checks for pair in pairs]
    failures = 0
    for check, writer, reader in runs:
        with tempfile.TemporaryDirectory() as folder:
            try:
                check(writer, reader, Path(folder) / "file.pt")
            except Exception:
                failures += 1
                print(f"{check}, from {writer.__name__} to {reader.__name__}:")
                traceback.print_exc()
    print(f"{len(runs) - failures} of {len(runs)} checks of PyTorch's files pass")
    return int(failures > 0)


if __name__ == "__main__":
    sys.exit(main())
