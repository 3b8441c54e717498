"""A Python environment, read from its files. Neither its interpreter nor its packages are run."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from envlock.model.packages import canonical_name
from envlock.model.snapshot import InstalledTorch, Snapshot
from envlock.model.versions import Dotted, parse_cuda


def torch_among(
    packages: Mapping[str, str], version: str | None = None, cuda: Dotted | None = None
) -> InstalledTorch | None:
    """Return torch with the libraries beside it. `version` is torch's own word, which may add a suffix."""
    version = version or packages.get("torch")
    if not version:
        return None
    if not cuda and (suffix := re.search(r"\+(cu[0-9]{2,3})\b", version)):
        cuda = parse_cuda(suffix[1])

    def library(name: str) -> str | None:
        own = packages.get(f"nvidia-{name}-cu{cuda.major}") if cuda else None
        found = [have for package, have in packages.items() if package.startswith(f"nvidia-{name}-cu")]
        return own or (found[0] if len(found) == 1 else None)

    return InstalledTorch(
        version=version, cuda=cuda.series if cuda else None, cudnn=library("cudnn"), nccl=library("nccl")
    )


def site_folders(path: Path) -> list[Path]:
    """Return the package folders of a venv, a conda environment, an interpreter's path or site-packages
    itself.
    """
    root = path.parent.parent if path.is_file() else path
    if next(root.glob("*.dist-info"), None):
        return [root]
    version = path.name if path.is_file() and re.fullmatch(r"python3\.\d+", path.name) else "python3*"
    patterns = (f"lib/{version}/*-packages", f"local/lib/{version}/*-packages", "Lib/site-packages")
    # conda links lib/python3.1 to lib/python3.11.
    return sorted({folder.resolve() for pattern in patterns for folder in root.glob(pattern)})


def installed(folders: Iterable[Path]) -> dict[str, Path]:
    """Return each package's metadata folder. As on sys.path, the first folder that has a package wins."""
    found: dict[str, Path] = {}
    for folder in folders:
        for info in sorted([*folder.glob("*.dist-info"), *folder.glob("*-*.egg-info")]):
            found.setdefault(canonical_name(info.name.partition("-")[0]), info)
    return found


def read_environment(folders: list[Path]) -> Snapshot:
    """Return the Python part of a snapshot."""
    infos = installed(folders)
    packages = {name: _version(info) for name, info in sorted(infos.items())}
    source = read_small(infos["torch"].parent / "torch" / "version.py") if "torch" in infos else ""
    pythons = {
        found[1] for folder in folders if (found := re.search(r"python(3\.\d+)t?/[^/]*$", str(folder)))
    }
    return Snapshot(
        python=Dotted(pythons.pop()) if len(pythons) == 1 else None,
        torch=torch_among(packages, *torch_version_in(source)),
        packages=packages,
        all_packages=True,
    )


def torch_version_in(source: str) -> tuple[str | None, Dotted | None]:
    """Return the version and the CUDA that torch/version.py states."""
    version = re.search(r"""(?m)^__version__ = ['"]([\w.+]+)['"]""", source)
    cuda = re.search(r"""(?m)^cuda\b[^=\n]*= ['"]([0-9]{1,2}\.[0-9]{1,2})""", source)
    return version[1] if version else None, Dotted(cuda[1]) if cuda else None


def _version(info: Path) -> str:
    return info.stem.partition("-")[2].partition("-")[0]


def read_small(path: Path) -> str:
    """Return the start of a file that may not be there."""
    try:
        with path.open(encoding="utf-8", errors="replace") as stream:
            return stream.read(2**18)
    except OSError:
        return ""
