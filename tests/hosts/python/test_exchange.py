import gc
import itertools
import pickle
import weakref

import numpy as np
import pytest

import ebbgrad as eb

DTYPES = ["float32", "float64", "int64", "int32", "uint8", "bool"]
IMPORTS = [eb.from_numpy, eb.from_dlpack]
EXPORTS = [eb.Tensor.numpy, np.asarray, np.from_dlpack]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("into", "out_of"), list(itertools.product(IMPORTS, EXPORTS)))
def test_memory_is_shared_both_ways(dtype, into, out_of):
    array = np.arange(24).reshape(4, 6).astype(dtype)[1:, ::2].T
    x = into(array)
    assert (x.dtype.name, x.tolist(), x.data_ptr()) == (dtype, array.tolist(), array.ctypes.data)
    x[0, 1] = 0
    assert not array[0, 1]
    back = out_of(x)
    assert (back.dtype, back.strides, back.ctypes.data) == (
        array.dtype,
        array.strides,
        array.ctypes.data,
    )


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_scalars_and_empty_arrays(shape):
    for into, out_of in itertools.product(IMPORTS, EXPORTS):
        assert out_of(into(np.ones(shape))).shape == shape


@pytest.mark.parametrize("into", IMPORTS)
@pytest.mark.parametrize("order", list(itertools.permutations(range(3))))
def test_a_callers_buffer_goes_once_and_last(into, order):
    deletions = []
    holders = [np.ones(4)]
    weakref.finalize(holders[0], deletions.append, 1)
    holders.append(into(holders[0]))
    holders.append(holders[1][1:3])
    for turn in order:
        assert not deletions
        holders[turn] = None
    assert deletions == [1]


@pytest.mark.parametrize("out_of", EXPORTS)
def test_an_export_holds_the_data_until_its_last_consumer_goes(out_of):
    start = eb.memory.stats()["live_bytes"]
    array = out_of(eb.full((1000,), 7.0))[::2]
    eb.zeros(1000)
    assert array.sum() == 3500 and eb.memory.stats()["live_bytes"] > start + 4000
    del array
    eb.ones(3).__dlpack__()  # a capsule that nobody consumes
    gc.collect()
    assert eb.memory.stats()["live_bytes"] == start


def test_what_cannot_be_shared_is_refused():
    with pytest.raises(ValueError, match="negative"):
        eb.from_numpy(np.ones(3)[::-1])
    with pytest.raises(TypeError, match="format 'H'"):
        eb.from_numpy(np.ones(3, np.uint16))
    with pytest.raises(TypeError, match="byte order"):
        eb.from_numpy(np.ones(3, ">f4"))
    with pytest.raises(BufferError, match="16 bits"):
        eb.from_dlpack(np.ones(3, np.uint16))
    with pytest.raises(RuntimeError, match="detach"):
        eb.ones(1, requires_grad=True).numpy()
    capsule = np.ones(1).__dlpack__()
    eb.from_dlpack(capsule)
    with pytest.raises(TypeError, match="used before"):
        eb.from_dlpack(capsule)


def test_read_only_memory_stays_read_only():
    x = eb.from_numpy(np.frombuffer(bytes(8), np.float32))
    with pytest.raises(RuntimeError, match="read-only"):
        x.add_(1)
    with pytest.raises(BufferError, match="read-only"):
        x.__dlpack__()
    assert not x.numpy().flags.writeable


@pytest.mark.parametrize("dtype, third", [(eb.float16, 0.333251953125), (eb.bfloat16, 0.333984375)])
def test_half_types_round_to_nearest_and_survive_pickling(dtype, third):
    x = pickle.loads(pickle.dumps(eb.tensor([1 / 3, -2]).to(dtype)))
    assert (x.dtype, x.tolist()) == (dtype, [third, -2])
    assert eb.from_dlpack(x).tolist() == [third, -2]


def test_float16_is_shared_with_numpy():
    array = np.array([1.5, 2], np.float16)
    eb.from_numpy(array).mul_(2)
    assert array.tolist() == [3, 4]
    assert eb.ones(1).half().numpy().dtype == np.float16


def test_read_only_memory_stays_read_only_through_dlpack():
    array = np.ones(2, np.float32)
    array.flags.writeable = False
    with pytest.raises((BufferError, RuntimeError), match="read-only"):
        eb.from_dlpack(eb.from_numpy(array)).add_(1)
    assert array.tolist() == [1, 1]
