"""The folder in which PyTorch's libraries keep downloaded weights, and loading from it."""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

from ._types import refuse
from .serialization import load as _load

__all__ = ["download_url_to_file", "get_dir", "load_state_dict_from_url", "set_dir"]

HASH_REGEX = re.compile(r"-([a-f0-9]*)\.")  # in a name such as resnet18-bfd8deac.pth
_CHOSEN: dict[str, str] = {}


def _get_torch_home() -> str:
    cache = os.environ.get("XDG_CACHE_HOME", "~/.cache")
    return os.path.expanduser(os.environ.get("TORCH_HOME", os.path.join(cache, "torch")))


def get_dir() -> str:
    """What set_dir gave, or else $TORCH_HOME/hub, by default ~/.cache/torch/hub."""
    return _CHOSEN.get("dir") or os.path.join(_get_torch_home(), "hub")


def set_dir(d: str | os.PathLike[str]) -> None:
    """Sets that."""
    _CHOSEN["dir"] = os.path.expanduser(d)


def download_url_to_file(
    url: str, dst: str | os.PathLike[str], hash_prefix: str | None = None, progress: bool = True
) -> None:
    """The file appears only once it is whole, and its SHA-256 has the prefix."""
    from urllib.request import urlopen  # which is slow to import

    target = Path(dst).expanduser()
    with tempfile.TemporaryDirectory(dir=target.parent) as folder:
        with urlopen(url) as response, (part := Path(folder, "part")).open("w+b") as file:
            shutil.copyfileobj(response, file)
            if file.tell() != int(response.headers.get("Content-Length", file.tell())):
                raise OSError(f"the download of {url} ended after {file.tell()} bytes")
            file.seek(0)
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        if not digest.startswith(hash_prefix or ""):
            raise RuntimeError(f"the SHA-256 of {url} is {digest}, and not {hash_prefix}...")
        part.replace(target)


def load_state_dict_from_url(
    url: str,
    model_dir: str | None = None,
    map_location: Any = None,
    progress: bool = True,
    check_hash: bool = False,
    file_name: str | None = None,
    weights_only: bool = True,
) -> Any:
    """Loads the URL's file from the folder `checkpoints`, having downloaded it if need be."""
    name = file_name or os.path.basename(urlparse(url).path)
    refuse("load_state_dict_from_url", **{"an archive of files": name.endswith(".zip")})
    path = Path(model_dir or Path(get_dir(), "checkpoints"), name)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        found = HASH_REGEX.search(name) if check_hash else None
        download_url_to_file(url, path, found[1] if found else None)
    return _load(path, map_location, weights_only=weights_only)
