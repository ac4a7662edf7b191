"""Which source file uses which, by an include or by a symbol that its object leaves undefined."""

import graphlib
import itertools
import json
import os
import re
import subprocess
from collections import defaultdict
from typing import NamedTuple

PUBLIC_HEADERS = (
    "include/",
    "models/ebbgrad_models.h",
    "hosts/lua/ebbgrad_lua.h",
    "train/distributed/mpi/ebbgrad_mpi.h",
)
INCLUDE_PATH = (".", "include", "models", "hosts/common", "hosts/lua", "train/distributed/mpi")
UNLAYERED = ("tests/", "tools/")


class Use(NamedTuple):
    user: str
    kind: str
    name: str
    home: str
    is_public: bool

    def __str__(self):
        where = "" if self.name == self.home else f" of {self.home}"
        return f"{self.user} {self.kind} {self.name}{where}"


def objects_in(build, root):
    """Pairs of a source's path from the root, and one of its objects."""
    commands = json.loads((build / "compile_commands.json").read_text())
    pairs = [(os.path.relpath(build / c["file"], root), build / c["output"]) for c in commands]
    generated = f"{os.path.relpath(build, root)}/"
    return [pair for pair in pairs if not pair[0].removeprefix(generated).startswith(UNLAYERED)]


def read_sources(root):
    folders = [path for path in root.iterdir() if not path.name.startswith((".", "build"))]
    paths = (path for folder in folders for path in folder.glob("**/*.[ch]"))
    return {str(path.relative_to(root)): path.read_text() for path in paths}


def find_includes(sources):
    for user, text in sources.items():
        for name in re.findall(r'^\s*#\s*include\s*["<](.*?)[">]', text, re.MULTILINE):
            paths = (
                os.path.normpath(f"{at}/{name}") for at in (os.path.dirname(user), *INCLUDE_PATH)
            )
            if home := next((path for path in paths if path in sources), None):
                yield Use(user, "includes", home, home, home.startswith(PUBLIC_HEADERS))


def find_symbols(objects, public_names):
    source_of = {str(path): source for source, path in objects}
    listing = subprocess.check_output(["nm", "-APg", *source_of], text=True) if objects else ""
    homes, needs = defaultdict(set), set()
    for path, name, kind in re.findall(r"^(.*): (\S+) (\w)", listing, re.MULTILINE):
        if kind in "Uvw":
            needs.add((source_of[path], name))
        else:
            homes[name].add(source_of[path])
    for user, name in needs:
        # Separate programs may define one name, and each means its own.
        nearest = max(
            homes[name], key=lambda home: len(os.path.commonpath([home, user])), default=None
        )
        if nearest:
            yield Use(user, "needs", name, nearest, name in public_names)


def find_uses(root, objects):
    sources = read_sources(root)
    headers = "".join(text for path, text in sources.items() if path.startswith(PUBLIC_HEADERS))
    public_names = set(re.findall(r"\b((?:ebb|luaopen)_\w+)\(", headers))
    uses = {*find_includes(sources), *find_symbols(objects, public_names)}
    return sorted(use for use in uses if not use.user.startswith(UNLAYERED))


def find_breaches(uses, layers):
    order = list(layers)

    def layer_of(path):
        return max((prefix for prefix in layers if path.startswith(prefix)), key=len, default=None)

    def complaint(use):
        own, used = layer_of(use.user), layer_of(use.home)
        if not own or not used:
            return "one of them is in no layer"
        if order.index(used) > order.index(own):
            return f"{used} stands above {own}"
        if (
            own != used
            and not use.is_public
            and not use.home.startswith(tuple(layers[own].split()))
        ):
            return f"{own} may use only the public API of {used}"
        return None

    return [f"{use}: {why}" for use in uses if (why := complaint(use))]


def find_circle(uses, folder):
    """The steps of one circle of symbols among the folder's objects, or none."""
    graph = defaultdict(dict)
    for use in uses:
        if use.kind == "needs" and use.user.startswith(folder) and use.home.startswith(folder):
            graph[use.user][use.home] = use
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return [str(graph[user][home]) for user, home in itertools.pairwise(error.args[1][::-1])]
    return []
