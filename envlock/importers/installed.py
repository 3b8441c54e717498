"""What is really installed: in a snapshot, a Python environment or an image."""

import re
import tarfile
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from envlock.containers.engine import Engine
from envlock.fleet.environment import installed, read_environment, torch_among, torch_version_in
from envlock.fleet.pasted.values import platform_of, version_in
from envlock.importers.bases import HOLDS_TORCH, start_from
from envlock.importers.installs import InstallArgument, InstallCommand, install, release_clue, suffix_clue
from envlock.importers.programs.call import ARCH_LIST, note_arch_list
from envlock.importers.reading import SEEN, Clue, Scope, untold
from envlock.model.packages import canonical_name
from envlock.model.snapshot import Snapshot
from envlock.model.versions import suffix_of_cuda

_IN_SITE = re.compile(
    r"(.*/python(3\.\d+)t?/(?:site|dist)-packages)/(torch/version\.py|[^/]+\.dist-info)(/.*)?"
)
_NOT_FROM_AN_INDEX = (
    "it was installed from a URL, a folder or conda: add it by its name on PyPI, if it has one"
)


def read_installed(scope: Scope, seen: Snapshot, origin: str, unindexed: Iterable[str] = ()) -> None:
    reading = scope.reading
    elsewhere = set(unindexed)
    values = {"python": seen.python and seen.python.series, "glibc": seen.glibc}
    if seen.torch or seen.packages:
        reading.clues.update({key: Clue(str(v), origin, weight=SEEN) for key, v in values.items() if v})
    if seen.platform:
        reading.clues.setdefault("platform", Clue(seen.platform, origin))

    request = InstallCommand(flags={"--no-deps"}, weight=SEEN)
    for name, version in seen.packages.items():
        if name in elsewhere and name != "torch":
            reading.leave_out(f"{name}=={version}", origin, _NOT_FROM_AN_INDEX)
        elif name != "torch":
            request.wanted.append(InstallArgument(f"{name}=={version}", origin))

    install(scope, request)
    if seen.torch:
        release, _, local = seen.torch.version.partition("+")
        reading.clues["torch"] = release_clue(release, origin, SEEN)
        flavour = suffix_of_cuda(seen.torch.cuda) if seen.torch.cuda and not local.startswith("cu") else local
        unknown = untold(origin, "neither torch's version nor its CUDA tells the build")
        reading.clues["suffix"] = suffix_clue(flavour, origin, weight=SEEN) or unknown


def read_python_environment(scope: Scope, path: Path, folders: list[Path]) -> None:
    unindexed = [name for name, info in installed(folders).items() if (info / "direct_url.json").exists()]
    read_installed(scope, read_environment(folders), str(path), unindexed)


def read_image(scope: Scope, name: str, engine: Engine | None) -> None:
    """Read an image's config and files where the engine has it, and else its name.

    No container is started.
    """
    start_from(scope, name, name)
    info = engine.inspect(name) if engine else None
    if not engine or not info:
        why = "no local engine has the image, so only its name was read: pull it first"
        scope.reading.leave_out("its packages", name, why)
        if not scope.reading.value("torch"):
            scope.reading.clues["torch"] = untold(name, why)
        return

    for key in ("torch", "suffix"):
        scope.reading.clues.pop(key, None)
    if cuda := version_in(info.env.get("CUDA_VERSION", "")):
        scope.reading.clues["cuda"] = Clue(
            value=".".join(map(str, cuda[:3])), origin=name, remark="its CUDA_VERSION", weight=SEEN
        )

    note_arch_list(scope, info.env.get(ARCH_LIST, ""), name)
    with engine.export(name) as stream:
        seen, unindexed = _environment_in(stream, info.env.get("PATH", ""))
    scope.reading.image_config = info.config
    if seen.torch:
        scope.reading.clues["base"] = Clue(name, name, HOLDS_TORCH)
    read_installed(scope, seen._replace(platform=platform_of(info.platform)), name, unindexed)


def _environment_in(stream: IO[bytes], search_path: str) -> tuple[Snapshot, set[str]]:
    """Choose among an image's environments: one with torch, then the first on PATH, then the fullest."""
    sites: dict[str, dict[str, str]] = {}
    sources: dict[str, str] = {}
    unindexed: set[tuple[str, str]] = set()
    with tarfile.open(fileobj=stream, mode="r|") as tar:
        for member in tar:
            if (
                not (found := _IN_SITE.fullmatch("/" + member.name.removeprefix("./")))
                or "/pkgs/" in found[1]
            ):
                continue
            if found[3].endswith(".dist-info"):
                name, _, version = found[3].removesuffix(".dist-info").partition("-")
                sites.setdefault(found[1], {})[canonical_name(name)] = version
                unindexed |= {(found[1], canonical_name(name))} if found[4] == "/direct_url.json" else set()
            elif member.isfile() and (file := tar.extractfile(member)):
                sources[found[1]] = file.read(2**16).decode(errors="replace")

    roots = [folder.removesuffix("/bin") + "/lib/" for folder in search_path.split(":")]

    def rank(site: str) -> tuple[bool, int, int]:
        place = next((n for n, root in enumerate(roots) if site.startswith(root)), len(roots))
        return "torch" not in sites[site], place, -len(sites[site])

    if not (site := min(sites, key=rank, default=None)):
        return Snapshot(), set()
    torch = torch_among(sites[site], *torch_version_in(sources.get(site, "")))
    python = version_in(site.rpartition("/python")[2])
    return Snapshot(python=python, torch=torch, packages=sites[site]), {n for s, n in unindexed if s == site}
