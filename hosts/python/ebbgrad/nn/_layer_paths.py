"""A module's path, by which the memory report, the graph and the trace name its ops.

A module does not know its containers, so weak links to them are kept here. They are outside the
module, where no pickle, copy or `vars` meets them. A link is only a hint, and is checked when it is
followed, since libraries also edit `_modules` directly. core/layer_ids.c caches the answers.
"""

from __future__ import annotations

import weakref
from collections import deque
from functools import partial
from typing import Any

from .. import _core


class _Place:
    """Where one module is."""

    __slots__ = ("is_named", "links", "module", "strangers")

    def __init__(self, module: Any) -> None:
        self.module = weakref.ref(module, partial(_PLACES.pop, id(module)))
        self.links: dict[_Place, str] = {}  # its name in each container, the oldest first
        self.is_named = False  # a cached path may lead through it
        self.strangers: tuple[str, ...] = ()  # classes that it calls and was found not to hold

    def children(self) -> dict[str, Any]:
        module = self.module()
        own = {} if module is None else object.__getattribute__(module, "__dict__")
        return own.get("_modules") or {}

    def holds(self, name: str, child: _Place) -> bool:
        found = self.children().get(name)
        return found is not None and found is child.module()

    def containers(self) -> list[tuple[_Place, str]]:
        return [(x, name) for x, name in self.links.copy().items() if x.holds(name, self)]


_PLACES: dict[int, _Place] = {}  # by the module's id, since a module need not be hashable
_CALLERS: dict[bytes, _Place] = {}  # the module that last took each path


def _place_of(module: Any) -> _Place:
    return _PLACES.get(id(module)) or _PLACES.setdefault(id(module), _Place(module))


def note_child(container: Any, name: str, module: Any) -> None:
    """Records that a container now holds a module."""
    if not type(module).__weakrefoffset__:  # None, for one
        return
    parent, place = _place_of(container), _place_of(module)
    if parent in place.links and parent.holds(place.links[parent], place):
        return
    # A further container changes no path, so a slice of a list in each forward costs little.
    has_moved = parent in place.links
    if place.is_named or len(place.links).bit_count() == 1:
        place.links = dict(place.containers())
    if place.is_named and (has_moved or not place.links):
        _core.forget_layers()
    place.links[parent] = name


def note_children(container: Any) -> None:
    """note_child for each child."""
    for name, module in list(_place_of(container).children().items()):
        note_child(container, name, module)


def _note_tree(root: _Place) -> None:
    waiting, seen = [root], {root}
    while waiting:
        place = waiting.pop()
        if (container := place.module()) is not None:
            note_children(container)
        below = {_PLACES.get(id(module)) for module in list(place.children().values())}
        fresh = [child for child in below if child and child not in seen]
        waiting += fresh
        seen.update(fresh)


def _names_below(caller: _Place | None, place: _Place) -> list[str] | None:
    """The shortest path from the caller down to a module, if there is one."""
    waiting: deque[tuple[_Place, list[str]]] = deque([(place, [])])
    seen = {place}
    while waiting:
        place, names = waiting.popleft()
        place.is_named = True
        if place is caller:
            return names
        own = place.links.get(caller) if caller else None
        if caller and own is not None and caller.holds(own, place):
            return [own, *names]  # at once, since a shared module may have many containers
        for container, name in place.containers():
            if container not in seen:
                seen.add(container)
                waiting.append((container, [name, *names]))
    return None


def _names_from_root(place: _Place) -> list[str]:
    """The path through the oldest containers."""
    names, seen = [], set()
    while place not in seen and (containers := place.containers()):
        seen.add(place)
        place, name = containers[0]
        names.append(name)
    return names[::-1]


def _is_slice(place: _Place) -> bool:
    """Whether all of its children have an older container, whose names they keep."""
    children = [_PLACES.get(id(module)) for module in list(place.children().values())]
    links = (child.containers() if child else [] for child in children)
    return bool(children) and all(found and found[0][0] is not place for found in links)


def _join(outer: bytes, names: list[str]) -> bytes:
    parts = [str(name).replace("\0", "?").encode(errors="replace") for name in names]
    return b".".join([outer, *parts] if outer else parts)


def _find_path(module: Any, outer: bytes) -> bytes:
    place, caller, kind = _place_of(module), _CALLERS.get(outer), type(module).__name__
    if caller and not outer and caller.containers():
        caller = None  # it was a whole model, and has since become a part
    names = _names_below(caller, place)
    if names is None and not place.containers() and _is_slice(place):
        return outer
    if names is None and caller and kind not in caller.strangers:
        _note_tree(caller)
        if (names := _names_below(caller, place)) is None:
            caller.strangers += (kind,)
    if names is not None:
        path = _join(outer, names)
    elif names := _names_from_root(place):
        path = _join(b"", names)
    else:  # a model's own path is empty, and any other module with no container goes by its class
        path = _join(outer, [kind] if outer or not place.children() else [])
    _CALLERS[path] = place
    return path


_core.name_layers_with(_find_path)
