"""Atomic file replacement for a Python writer, by the rules of runtime/io/output_file.c."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import IO

_ACL = "system.posix_acl_access"


def _keep_access(descriptor: int, path: str, old: os.stat_result) -> None:
    """If the old file's group cannot stay, the new group gets no more than others had."""
    for owner in (-1, old.st_uid):
        with suppress(OSError):
            os.fchown(descriptor, owner, old.st_gid)
    has_group, mode = os.fstat(descriptor).st_gid == old.st_gid, old.st_mode & 0o777
    with suppress(OSError):
        os.removexattr(descriptor, _ACL)  # any that the folder passed down
    with suppress(OSError):
        os.fchmod(descriptor, mode if has_group else mode & (0o707 | mode << 3))
        if has_group:
            os.setxattr(descriptor, _ACL, os.getxattr(path, _ACL))


def _open_draft(folder: int, name: str) -> tuple[int, bool]:
    """The descriptor, and whether it has the name. A draft with none leaves nothing behind if the
    process is killed."""
    if os.path.exists("/proc/self/fd"):
        with suppress(OSError):
            return os.open(".", os.O_TMPFILE | os.O_WRONLY, 0o666, dir_fd=folder), False
    return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), True


def _remove_draft(folder: int, name: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


@contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """A file that takes the path's place if the block ends well. A link stays a link. A device or a
    pipe cannot be replaced, so it is written directly."""
    old = os.stat(path) if os.path.exists(path) else None
    if not os.path.basename(path) or (old and not stat.S_ISREG(old.st_mode)):
        with open(path, "wb") as file:
            yield file
        return
    if old and not os.access(path, os.W_OK, effective_ids=True):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), path)
    parent, name = os.path.split(os.path.realpath(path))
    draft = f".ebbgrad-{os.getpid()}-{secrets.token_hex(8)}.part"
    with ExitStack() as stack:
        try:
            folder = os.open(parent, os.O_PATH | os.O_DIRECTORY)
            stack.callback(os.close, folder)
            descriptor, is_named = _open_draft(folder, draft)
        except OSError as error:
            raise OSError(error.errno, error.strerror, path) from None
        stack.callback(_remove_draft, folder, draft)
        file = stack.enter_context(open(descriptor, "wb"))
        if old:
            _keep_access(descriptor, path, old)
        yield file
        file.flush()
        os.fsync(descriptor)
        if not is_named:
            os.link(f"/proc/self/fd/{descriptor}", draft, dst_dir_fd=folder)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        with suppress(OSError):  # this hastens the new name to the disk
            readable = os.open(parent, os.O_RDONLY)
            stack.callback(os.close, readable)
            os.fsync(readable)
