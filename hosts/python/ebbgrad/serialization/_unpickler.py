"""Unpickling with PyTorch's names, freely or restricted to data. The unpickler is the one written
in Python, whose opcodes can be checked one by one: limiting the globals alone would still let a
file set attributes of the allowed classes."""

from __future__ import annotations

import _codecs
import pickle
import re
import struct
from _compat_pickle import IMPORT_MAPPING, NAME_MAPPING  # type: ignore[import-not-found,unused-ignore]
from collections import Counter, OrderedDict
from collections.abc import Callable
from typing import IO, Any, ClassVar, NamedTuple

from .. import _types
from .._tensor import Tensor
from ..nn.module import Module
from ..random import Generator
from ..storage import UntypedStorage
from . import _modules, _names
from ._storages import Source, StorageType

_Base: Any = pickle._Unpickler
_PLAIN_ARGUMENTS: dict[Any, tuple[type, ...]] = {
    OrderedDict: (list, tuple),
    Counter: (dict,),
    set: (list, tuple),
    bytes: (bytes,),
    bytearray: (bytes, str),
    _types.Size: (list, tuple),
}
_KIND_OF_TENSOR = re.compile(r"_rebuild_.*|.*Storage|(float|complex|q?u?int|bits)\d.*")
_ADVICE = (
    "If you trust the file, allow that with serialization.safe_globals or add_safe_globals, or "
    "pass weights_only=False, which lets the file run any code"
)


class Options(NamedTuple):
    """How `load` was asked to unpickle."""

    is_restricted: bool
    pickle_module: Any
    arguments: dict[str, Any]


class StorageId(NamedTuple):
    """A persistent id, checked."""

    dtype: _types.dtype
    key: str
    location: str
    nbytes: int
    view: Any  # in the old format, None or a part's key, first element and length


def _parse_id(saved: Any) -> StorageId:
    match saved:
        case ("storage", kind, str(key), str(location), int(count), *view) if 0 <= count < 2**60:
            if isinstance(kind, StorageType) or kind is UntypedStorage:
                dtype = getattr(kind, "dtype", _types.uint8)
                return StorageId(dtype, key, location, count * dtype.itemsize, *view or [None])
            raise _names.lacking(f"storages of the type {getattr(kind, '__name__', '?')}")
    raise pickle.UnpicklingError("it is corrupt: a storage's description is wrong")


class _Bounded:
    """A file whose reads never ask for more than it has, since a read allocates what it asks."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file, self._left = file, end - file.tell()

    def _took(self, data: bytes, is_whole: bool) -> bytes:
        if not is_whole:
            raise EOFError
        self._left -= len(data)
        return data

    def read(self, count: int) -> bytes:
        data = self._file.read(count) if count <= self._left else b""
        return self._took(data, len(data) == count)

    def readline(self) -> bytes:
        line = self._file.readline()
        return self._took(line, line.endswith(b"\n"))


class _TorchNames:
    """For any unpickler: PyTorch's globals become ours, and persistent ids become storages."""

    load_storage: Callable[[StorageId], UntypedStorage]

    def find_class(self, module: str, name: str) -> Any:
        if _names.is_in("torch", module):
            return _names.find_ours(module, name)
        return super().find_class(module, name)  # type: ignore[misc]

    def persistent_load(self, saved: Any) -> Any:
        if isinstance(saved, tuple) and saved[:1] == ("module",):  # the old format's, with source
            return saved[1]
        return self.load_storage(_parse_id(saved))


class _Unpickler(_TorchNames, _Base):  # type: ignore[misc]
    def load_build(self) -> None:
        target = self.stack[-2]
        if isinstance(target, Generator):  # PyTorch's state is the seed, an offset and the bytes
            target.set_state(self.stack.pop()[2])
            return
        if isinstance(target, Module) and isinstance(self.stack[-1], dict):
            self.stack[-1] = _modules.state_from_file(target, self.stack[-1])
        super().load_build()

    def load_bytearray8(self) -> None:
        self.append(bytearray(self.read(int.from_bytes(self.read(8), "little"))))

    dispatch: ClassVar[dict[int, Any]] = {
        **_Base.dispatch,
        pickle.BUILD[0]: load_build,
        pickle.BYTEARRAY8[0]: load_bytearray8,
    }


def _refusal(what: str) -> pickle.UnpicklingError:
    return pickle.UnpicklingError(f"it {what}, which weights_only=True forbids. {_ADVICE}")


def _checked(opcode: bytes, check: Callable[[Any], None]) -> tuple[int, Callable[[Any], None]]:
    def run(self: Any) -> None:
        check(self)
        _Unpickler.dispatch[opcode[0]](self)

    return opcode[0], run


def _refuse_opcode(unpickler: Any) -> None:
    raise pickle.UnpicklingError("it has an opcode that weights_only=True forbids")


class _RestrictedUnpickler(_Unpickler):
    def __init__(self, file: Any, **arguments: Any) -> None:
        super().__init__(file, **arguments)
        self._allowed, self._added = _names.allowed_globals()

    def _was_added(self, value: Any) -> bool:
        return any(value is added for added in self._added)

    def find_class(self, module: str, name: str) -> Any:
        module, name = NAME_MAPPING.get((module, name), (IMPORT_MAPPING.get(module, module), name))
        if (full := f"{module}.{name}") in self._allowed:
            return self._allowed[full]
        if _names.is_in("torch", module):
            # A class that we and PyTorch keep in different files is known by its own name.
            for added in self._added:
                if (_names.torch_name(added) or ("", ""))[1] == name:
                    return added
            if _KIND_OF_TENSOR.fullmatch(name):
                raise _names.lacking(full)
        raise _refusal(f"names the global {full}")

    def _check_call(self, function: Any, arguments: Any) -> None:
        """Only data that the pickle spells out may be copied, so that no call allocates more."""
        if type(arguments) is not tuple:
            raise pickle.UnpicklingError("it is corrupt: a call's arguments are no tuple")
        if function is _codecs.encode:
            is_fine = arguments[1:] in (("latin1",), ("latin-1",))
        elif isinstance(function, type) and function in _PLAIN_ARGUMENTS:
            is_fine = all(type(value) in _PLAIN_ARGUMENTS[function] for value in arguments)
        else:
            is_named = any(function is allowed for allowed in self._allowed.values())
            is_fine = is_named and function is not Tensor and function is not UntypedStorage
        if not is_fine:
            name = getattr(function, "__name__", type(function).__name__)
            raise pickle.UnpicklingError(f"it calls {name} in a way that weights_only=True forbids")

    def _check_target(self, target: Any, *kinds: type) -> None:
        if type(target) not in kinds and not self._was_added(type(target)):
            kind = type(target)
            raise _refusal(f"changes an object of the class {kind.__module__}.{kind.__qualname__}")

    def _check_build(self) -> None:
        target, state = self.stack[-2:]
        self._check_target(target, OrderedDict)
        if type(target) is OrderedDict and (
            type(state) is not dict or any(hasattr(target, name) for name in state)
        ):
            raise pickle.UnpicklingError("it replaces a method, which weights_only=True forbids")

    dispatch: ClassVar[dict[int, Any]] = _Unpickler.dispatch | dict(
        [
            _checked(pickle.REDUCE, lambda self: self._check_call(*self.stack[-2:])),
            _checked(pickle.NEWOBJ, lambda self: self._check_call(*self.stack[-2:])),
            _checked(pickle.BUILD, _check_build),
            _checked(pickle.APPEND, lambda self: self._check_target(self.stack[-2], list)),
            _checked(pickle.APPENDS, lambda self: self._check_target(self.metastack[-1][-1], list)),
            _checked(pickle.ADDITEMS, lambda self: self._check_target(self.metastack[-1][-1], set)),
            _checked(
                pickle.SETITEM,
                lambda self: self._check_target(self.stack[-3], dict, OrderedDict, Counter),
            ),
            _checked(
                pickle.SETITEMS,
                lambda self: self._check_target(self.metastack[-1][-1], dict, OrderedDict, Counter),
            ),
            *(
                (getattr(pickle, name)[0], _refuse_opcode)
                for name in ("INST", "OBJ", "NEWOBJ_EX", "EXT1", "EXT2", "EXT4", "PERSID")
            ),
        ]
    )


# What pickle lets through when the bytes make no sense.
_SYMPTOMS = (LookupError, TypeError, ValueError, AttributeError, OverflowError, struct.error)


def unpickle(
    file: IO[bytes],
    end: int,
    source: Source,
    options: Options,
    load_storage: Callable[[StorageId], UntypedStorage],
) -> Any:
    """The next pickle of the file, which has `end` bytes."""
    kind: Any = _RestrictedUnpickler if options.is_restricted else _Unpickler
    stream: Any = _Bounded(file, end)
    if options.pickle_module not in (None, pickle):
        kind, stream = type("Unpickler", (_TorchNames, options.pickle_module.Unpickler), {}), file
    unpickler = kind(stream, **options.arguments)
    unpickler.load_storage = load_storage
    try:
        return unpickler.load()
    except EOFError:
        raise source.error("it is cut: its pickle has no end") from None
    except pickle.UnpicklingError as error:
        raise source.error(str(error).removeprefix(f"{source.name}: ")) from None
    except _SYMPTOMS as error:
        if not options.is_restricted and not _arose_in_pickle(error):
            raise
        raise source.error(f"it is corrupt, or cannot be loaded: {error!r}") from error


def _arose_in_pickle(error: BaseException) -> bool:
    """As opposed to in a class or a function that the file named."""
    last = error.__traceback__
    while last and last.tb_next:
        last = last.tb_next
    return last is not None and last.tb_frame.f_globals is vars(pickle)
