"""The host's files in a container."""

import fcntl
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath
from typing import NamedTuple


class Mount(NamedTuple):
    """As for `docker -v`, a `source` that is no absolute path is the name of a volume."""

    source: Path
    target: str
    writable: bool = True

    @property
    def is_volume(self) -> bool:
        return not self.source.is_absolute()

    @property
    def option(self) -> str:
        """The engine's option, which is a CSV record."""
        kind = "volume" if self.is_volume else "bind"
        fields = [f"type={kind}", _csv_field(f"source={self.source}"), _csv_field(f"target={self.target}")]
        if not self.writable:
            fields.append("readonly")
        return f"--mount={','.join(fields)}"


def _csv_field(text: str) -> str:
    if "," not in text and '"' not in text:
        return text
    doubled = text.replace('"', '""')
    return f'"{doubled}"'


def on_host(mounts: Mapping[str, Path], target: str) -> Path | None:
    """Return where a path in the container lies on the host, or None if it is the container's own."""
    path = PurePosixPath(target)
    for folder in (path, *path.parents):
        if str(folder) in mounts:
            return mounts[str(folder)] / path.relative_to(folder)
    return None


@contextmanager
def mount_points(mounts: Sequence[Mount], workdir: str = "/") -> Iterator[None]:
    """Make the mount points and the working folder, where they lie in the host's folders, for a while.

    The engine would make them too, but as root, and would leave them there even if they stay empty.
    """
    # On a cluster, a source may exist only on the nodes.
    here = [mount for mount in mounts if not mount.is_volume and mount.source.exists()]
    with ExitStack() as stack:
        for mount in mounts:
            others = {other.target: other.source for other in here if other is not mount}
            if point := on_host(others, mount.target):
                is_folder = mount.is_volume or not mount.source.is_file()
                stack.enter_context(_mount_point(point, is_folder=is_folder))

        if start := on_host({mount.target: mount.source for mount in here}, workdir):
            stack.enter_context(_mount_point(start, is_folder=True))
        yield


@contextmanager
def _mount_point(point: Path, *, is_folder: bool) -> Iterator[None]:
    missing = [path for path in (point, *point.parents) if not os.path.lexists(path)]
    with ExitStack() as stack:
        # Where the caller may not write, the engine is left to try.
        with suppress(OSError):
            for path in reversed(missing):
                if path == point and not is_folder:
                    path.touch()
                else:
                    path.mkdir()
            descriptor = os.open(point, os.O_RDONLY | os.O_NONBLOCK)
            stack.callback(os.close, descriptor)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            stack.callback(_remove_if_unused, missing, descriptor)
        yield


def _remove_if_unused(paths: Sequence[Path], descriptor: int) -> None:
    """Remove empty mount points, unless another run holds them: it would lose its mount."""
    with suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        for path in paths:
            if path.is_dir():
                path.rmdir()
            elif path.stat().st_size == 0:
                path.unlink()
