"""The folders of envlock's cache. Whatever is in them can be made or downloaded again."""

from enum import Enum
from pathlib import Path

from envlock.system.settings import cache_dir


class CacheFolder(Enum):
    # Checked downloads, such as apt packages and Python, by their SHA-256.
    FILES = "files"
    # Wheels and sdists, in a folder for each SHA-256.
    WHEELS = "wheels"
    # An archive of each commit of a git source.
    SOURCES = "sources"
    # What was read from wheels, sdists and images.
    PACKAGES = "packages"
    # The Python environments that keep uv from running a package's build.
    GUARDS = "guards"
    # The layers of assembled images: blobs/ by their digests, and keys/ by what each was made from.
    LAYERS = "layers"
    # The build context of each lock file, which is there only during a build.
    CONTEXTS = "contexts"
    # The unpacked wheels that the trials of `repair` use, and their bytecode.
    TRIALS = "trials"
    # The models and kernels of commands under `run`, for tools that have no cache of their own on this host.
    RUN = "run"

    @property
    def path(self) -> Path:
        return cache_dir() / self.value
