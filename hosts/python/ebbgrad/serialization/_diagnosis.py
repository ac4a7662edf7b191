"""Saying what a file is when it is none of PyTorch's."""

import pickle


class FormatError(pickle.UnpicklingError, RuntimeError, ValueError):
    """A file is cut, corrupt or of another format. Callers expect any of the bases for that."""


_STARTS = {
    b"version https://git-lfs": "a Git LFS pointer, not the data: run `git lfs pull`",
    b"<": "an HTML or XML page, such as a failed download leaves: download it again",
    b"gguf": "a GGUF file: use io.load_gguf",
    b"\x93numpy": "a NumPy file: use io.load_npy",
    b"\x1f\x8b": "compressed with gzip: unpack it first",
    b"\x80": "a plain pickle, or is cut: pickle.load reads one that you trust",
}


def is_safetensors(start: bytes) -> bool:
    """Such a file begins with a length of 8 bytes, and then JSON."""
    return start[5:9] == b"\0\0\0{"


def explain_start(start: bytes) -> str:
    """The cause for an error, from the first bytes."""
    if not start:
        return "it is empty"
    if is_safetensors(start):
        return "it is a safetensors file, which loads only by its path"
    if start[257:262] == b"ustar":
        return "it is a tar archive: unpack it first"
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    kinds = (kind for prefix, kind in _STARTS.items() if text.startswith(prefix))
    return "it is " + next(kinds, f"no file of torch.save: it begins with {start[:16]!r}")
