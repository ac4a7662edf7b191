"""Trees of containers, among which libraries register their own classes."""

from __future__ import annotations

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

Context = Any
PyTree = Any
IsLeaf = Callable[[Any], bool] | None


class NodeDef(NamedTuple):
    flatten_fn: Callable[[Any], tuple[Iterable[Any], Context]]
    unflatten_fn: Callable[[list[Any], Context], Any]


def _dict_flatten(tree: dict[Any, Any]) -> tuple[list[Any], Context]:
    return list(tree.values()), list(tree)


def _dict_unflatten(values: Iterable[Any], context: Context) -> dict[Any, Any]:
    return dict(zip(context, values, strict=True))


SUPPORTED_NODES: dict[Any, NodeDef] = {
    tuple: NodeDef(lambda x: (x, None), lambda parts, _: tuple(parts)),
    list: NodeDef(lambda x: (x, None), lambda parts, _: parts),
    NamedTuple: NodeDef(lambda x: (x, type(x)), lambda parts, kind: kind(*parts)),
    deque: NodeDef(lambda x: (x, x.maxlen), deque),
    dict: NodeDef(_dict_flatten, _dict_unflatten),
    OrderedDict: NodeDef(_dict_flatten, lambda *pair: OrderedDict(_dict_unflatten(*pair))),
    defaultdict: NodeDef(
        lambda x: (x.values(), (x.default_factory, list(x))),
        lambda parts, context: defaultdict(context[0], _dict_unflatten(parts, context[1])),
    ),
}


def register_pytree_node(cls: type, flatten_fn: Any, unflatten_fn: Any, **for_export: Any) -> None:
    """Makes a class a container: flatten_fn gives its children and a context, and unflatten_fn
    takes them back."""
    SUPPORTED_NODES[cls] = NodeDef(flatten_fn, unflatten_fn)


@dataclass(frozen=True)
class TreeSpec:
    """A tree without its leaves. A leaf's type is None."""

    type: Any = None
    context: Context = None
    children_specs: tuple[TreeSpec, ...] = ()

    @property
    def num_leaves(self) -> int:
        return sum(x.num_leaves for x in self.children_specs) if self.type else 1

    def _build(self, leaves: Iterator[Any]) -> Any:
        if self.type is None:
            return next(leaves)
        children = [child._build(leaves) for child in self.children_specs]
        return SUPPORTED_NODES[self.type].unflatten_fn(children, self.context)


def _flatten(tree: PyTree, is_leaf: IsLeaf, leaves: list[Any]) -> TreeSpec:
    kind = NamedTuple if isinstance(tree, tuple) and hasattr(tree, "_fields") else type(tree)
    if kind not in SUPPORTED_NODES or (is_leaf and is_leaf(tree)):
        leaves.append(tree)
        return TreeSpec()
    children, context = SUPPORTED_NODES[kind].flatten_fn(tree)
    return TreeSpec(kind, context, tuple(_flatten(x, is_leaf, leaves) for x in children))


def tree_flatten(tree: PyTree, is_leaf: IsLeaf = None) -> tuple[list[Any], TreeSpec]:
    """The leaves, and the structure."""
    leaves: list[Any] = []
    return leaves, _flatten(tree, is_leaf, leaves)


def tree_unflatten(leaves: Iterable[Any], treespec: TreeSpec) -> PyTree:
    """The reverse."""
    given = list(leaves)
    if len(given) != treespec.num_leaves:
        raise ValueError(f"the tree has {treespec.num_leaves} leaves, not {len(given)}")
    return treespec._build(iter(given))


def tree_leaves(tree: PyTree, is_leaf: IsLeaf = None) -> list[Any]:
    """The leaves alone."""
    return tree_flatten(tree, is_leaf)[0]


def tree_map(func: Callable[..., Any], tree: PyTree, *rests: PyTree, is_leaf: IsLeaf = None) -> Any:
    """A tree of the function's results for the leaves of trees of one structure."""
    columns, specs = zip(*(tree_flatten(x, is_leaf) for x in (tree, *rests)), strict=True)
    if any(spec != specs[0] for spec in specs[1:]):
        raise ValueError("the trees differ in structure")
    return tree_unflatten(map(func, *columns), specs[0])


def tree_map_only(
    kinds: Any, func: Callable[..., Any], tree: PyTree, is_leaf: IsLeaf = None
) -> Any:
    """tree_map, which leaves what is not of these types as it is."""
    return tree_map(lambda x: func(x) if isinstance(x, kinds) else x, tree, is_leaf=is_leaf)
