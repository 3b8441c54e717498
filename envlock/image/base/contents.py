"""Read an image's distro, Python, compilers and packages from its files, without running it."""

import posixpath
import re
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, NamedTuple

from envlock.model.assignments import assignments
from envlock.model.versions import Dotted

_READ = re.compile(
    r"(?:etc|usr/lib)/os-release|var/lib/dpkg/status|etc/apt/sources\.list(?:\.d/[^/]+\.(?:list|sources))?"
    r"|.*/include/python3\.[0-9]+/patchlevel\.h"
)
_MARKS = {
    "apt": r"usr/bin/apt-get",
    "cc": r".*/cc1",
    "c++": r".*/cc1plus",
    "libc-headers": r"usr/include/stdio\.h",
    "nvcc": r"(?!.*-packages/).*/bin/nvcc",
    "cublas": r"(?!.*-packages/).*/libcublas\.so\.[0-9]+",
    "cudnn": r"(?!.*-packages/).*/libcudnn\.so\.[0-9]+",
    "compat": r"usr/local/cuda[^/]*/compat/.*libcuda\.so\..*",
}
_PYTHON = r".*bin/python(3\.[0-9]+)"
_STDLIB = r".*/python(3\.[0-9]+)/asyncio/__init__\.pyc?"
_NOTED = re.compile("|".join((*_MARKS.values(), _PYTHON, _STDLIB)))
_LARGEST_FILE = 32 * 2**20
_TAG_NAMES = {"rhel": "ubi", "rocky": "rockylinux", "ol": "oraclelinux", "sles": "suse"}

Files = dict[str, str]


class OsPackage(NamedTuple):
    """`source` is dpkg's field of that name, which is empty where it would repeat the name."""

    name: str
    version: str
    architecture: str
    source: str


class BaseContents(NamedTuple):
    """`pythons` are on its PATH; `headers` are those that have Python.h. `archives` are apt's sources."""

    distro: str | None = None
    pythons: tuple[Dotted, ...] = ()
    headers: tuple[Dotted, ...] = ()
    marks: tuple[str, ...] = ()
    packages: tuple[OsPackage, ...] = ()
    archives: tuple[str, ...] = ()

    @property
    def glibc(self) -> Dotted | None:
        return _version_of("libc6", self.packages, r"[0-9]+\.[0-9]+")


def environment(config: Mapping[str, object]) -> dict[str, str]:
    """Return the variables of the `config` object of an image."""
    items = config.get("Env")
    return assignments(map(str, items)) if isinstance(items, list) else {}


def read_contents(layers: Iterable[IO[bytes]], path: str) -> BaseContents:
    """Read what a base holds from its layers as tar streams, lowest first, and its PATH."""
    files: Files = {}
    for layer in layers:
        files = _overlaid(files, layer)
    packages = tuple(sorted(_installed(files.get("var/lib/dpkg/status", ""))))
    pythons = dict(_pythons(files, path, packages))
    return BaseContents(
        distro=_distro(files.get("etc/os-release") or files.get("usr/lib/os-release", "")),
        pythons=tuple(pythons),
        headers=tuple(version for version, has_headers in pythons.items() if has_headers),
        marks=tuple(
            mark for mark, pattern in _MARKS.items() if any(re.fullmatch(pattern, name) for name in files)
        ),
        packages=packages,
        archives=tuple(dict.fromkeys(_archives(files))),
    )


def _overlaid(lower: Files, layer: IO[bytes]) -> Files:
    """Return the files of interest once a layer is laid over those below it."""
    upper: Files = {}
    with tarfile.open(fileobj=layer, mode="r|*", bufsize=2**16) as tar:
        for member in tar:
            name = posixpath.normpath(member.name).lstrip("/")
            folder, _, leaf = name.rpartition("/")
            if leaf.startswith(".wh."):
                gone = folder if leaf == ".wh..wh..opq" else posixpath.join(folder, leaf[4:])
                lower = {old: text for old, text in lower.items() if not f"{old}/".startswith(f"{gone}/")}
            elif _READ.fullmatch(name):
                stream = tar.extractfile(member) if member.isfile() else None
                upper[name] = stream.read(_LARGEST_FILE).decode(errors="replace") if stream else ""
            elif _NOTED.fullmatch(name) and not member.isdir():
                upper[name] = ""
    return lower | upper


def paragraphs(text: str) -> Iterator[dict[str, str]]:
    """Yield the first line of each field of each paragraph, in Debian's control format."""
    for paragraph in re.split(r"\n\s*\n", text):
        if fields := dict(re.findall(r"(?m)^([\w-]+):[ \t]*(.*?)\s*$", paragraph)):
            yield fields


def _installed(status: str) -> Iterator[OsPackage]:
    for fields in paragraphs(status):
        if fields.get("Status", "").endswith(" installed") and "Package" in fields:
            yield OsPackage(
                fields["Package"],
                fields.get("Version", ""),
                fields.get("Architecture", ""),
                fields.get("Source", ""),
            )


def _distro(os_release: str) -> str | None:
    """Return the distro as nvidia/cuda's tags name it: ubuntu24.04, ubi9."""
    fields = dict(re.findall(r"""(?m)^(\w+)=["']?([\w.-]*)""", os_release))
    name = fields.get("ID", "")
    version = fields.get("VERSION_ID", "")
    distro = _TAG_NAMES.get(name, name) + (version if name == "ubuntu" else version.partition(".")[0])
    return distro if re.fullmatch(r"[a-z]+[0-9][0-9.]*", distro) else None


def _version_of(name: str, packages: Iterable[OsPackage], pattern: str) -> Dotted | None:
    found = (re.match(pattern, package.version) for package in packages if package.name == name)
    return next((Dotted(match[0]) for match in found if match), None)


def _pythons(files: Files, path: str, packages: tuple[OsPackage, ...]) -> Iterator[tuple[Dotted, bool]]:
    """Yield the first interpreter of each series on the PATH, and whether it has its headers."""
    unseen = {match[1] for name in files if (match := re.fullmatch(_STDLIB, name))}
    for folder in (posixpath.normpath(entry).lstrip("/") for entry in path.split(":")):
        for series in sorted(unseen, key=Dotted, reverse=True):
            if f"{folder}/python{series}" not in files:
                continue
            unseen.remove(series)
            header = files.get(posixpath.normpath(f"{folder}/../include/python{series}/patchlevel.h"))
            stated = re.search(r'PY_VERSION\s+"(3\.[0-9]+\.[0-9]+)', header or "")
            packaged = _version_of(f"python{series}", packages, r"3\.[0-9]+\.[0-9]+")
            version = packaged if folder == "usr/bin" else None
            if stated:
                version = Dotted(stated[1])
            yield version or Dotted(series), header is not None


def _archives(files: Files) -> Iterator[str]:
    for name, text in sorted(files.items()):
        if name.startswith("etc/apt/"):
            for line in re.findall(r"(?mi)^\s*(?:deb\s|URIs:).*", text):
                yield from (url.rstrip("/") for url in re.findall(r"https?://\S+", line.partition("#")[0]))
