"""pip-tools as the resolver. It can resolve only for the interpreter that runs it."""

import importlib.util
import os
import platform
import re
import sys
import tempfile
from pathlib import Path

from packaging.version import Version

from envlock.model.errors import EnvlockError, InputError
from envlock.model.hardware import MACHINES
from envlock.model.packages import DIRECT
from envlock.model.secrets import redact
from envlock.packages.index.client import Indexes, IndexUnreachable
from envlock.packages.index.pages import write_index
from envlock.packages.index.settings import PYPI, PYTORCH
from envlock.packages.resolvers.resolution import (
    Pin,
    Request,
    Resolution,
    Resolved,
    Stub,
    Unresolvable,
    parse_pins,
)
from envlock.packages.resolvers.sdists import best_sdist
from envlock.packages.resolvers.stubs import write_stub
from envlock.packages.resolvers.uv import resolve_with_uv
from envlock.packages.resolvers.uv_command import run_resolver
from envlock.packages.sources.direct import stub_of
from envlock.packages.sources.store import read_archive
from envlock.packages.targets import InstallTarget
from envlock.system.process import Variables

_OPTIONS = ("--quiet", "--no-header", "--no-config", "--allow-unsafe", "--strip-extras", "--no-emit-options")


def resolve_with_pip_tools(request: Request, indexes: Indexes) -> Resolution:
    """Resolve a request with pip-tools.

    pip would run an sdist's code, so it sees only wheels, and a stub of each sdist that uv takes.
    """
    _check_target(request.target)
    if request.overrides or request.exclude_newer:
        message = "pip-tools has no overrides and no exclude_newer"
        raise InputError(message, "use the default resolver", key="--resolver")

    if others := [option for option in request.uv_options if option != "--prerelease=allow"]:
        raise InputError(f"pip-tools has no {others[0]}", "use the default resolver", key="--resolver")

    by_uv = resolve_with_uv(request, indexes)
    sdists, stubs = _sdists_taken(by_uv, request, indexes)
    stubs += request.stubs
    direct = {stub.name: Resolved(stub.version, DIRECT, ()) for stub in request.stubs}
    # pip takes the highest version of all its indexes, so the family is held to what its pages have.
    ceilings = [
        f"{name}<={max(Version(file.version) for file in files).public}"
        for name, files in request.pages.items()
        if files
    ]
    # For the same reason, a package on one of the team's indexes is held to the release that uv finds there.
    ceilings += [
        f"{name}==={release.version}"
        for name, release in by_uv.packages.items()
        if release.index in indexes.extras
    ]
    with tempfile.TemporaryDirectory(prefix="envlock-") as name:
        folder = Path(name)
        inputs = {
            "requirements.in": request.requirements,
            "constraints.txt": (*request.constraints, *ceilings, *(f"{s.name}=={s.version}" for s in stubs)),
            "requirements.txt": [f"{name}=={version}" for name, version in request.preferences.items()],
        }
        for file, lines in inputs.items():
            (folder / file).write_text("".join(f"{line}\n" for line in lines))
        command = [sys.executable, "-m", "piptools", "compile", *_OPTIONS, "-c", "constraints.txt"]
        command += ["--cache-dir", str(folder / "cache"), "requirements.in"]
        if request.uv_options:
            command.append("--pre")
        environment = _environment(request, stubs, indexes, folder)
        done = run_resolver("pip-tools", command, folder, environment, indexes.settings)
        if done.code:
            raise _failure(done.err, indexes)
        pins = parse_pins((folder / "requirements.txt").read_text())

    kept = {name: pin for name, pin in pins.items() if name not in request.excluded}
    stubbed = sdists | direct
    return Resolution(
        {
            name: stubbed[name]._replace(via=pin.via)
            if name in stubbed
            else _look_up_files(name, pin, request, indexes)
            for name, pin in kept.items()
        }
    )


def _sdists_taken(
    by_uv: Resolution, request: Request, indexes: Indexes
) -> tuple[dict[str, Resolved], list[Stub]]:
    releases = {}
    stubs = []
    for name, release in by_uv.packages.items():
        has_wheel = request.target.best(release.files) and name not in request.from_source
        if not has_wheel and (sdist := best_sdist(release.files)):
            sdist = indexes.download(sdist)
            releases[name] = release
            stubs.append(stub_of(name, release.version, read_archive(Path(sdist.url), sdist.sha256 or "")))
    return releases, stubs


def _check_target(target: InstallTarget) -> None:
    if importlib.util.find_spec("piptools") is None:
        raise InputError("pip-tools is not installed", "install envlock with its pip-tools extra")
    here = (sys.version_info[:2], sys.implementation.name, sys.platform, platform.machine())
    if here != (target.python.series, "cpython", "linux", MACHINES[target.platform]):
        raise InputError(
            f"pip-tools resolves only for the Python that runs it ({platform.python_version()} on "
            f"{sys.platform} {platform.machine()}), not for Python {target.python} on {target.platform}",
            f"use the default resolver, or run envlock with Python {target.python.series} on that platform",
            key="--resolver",
        )


def _environment(request: Request, stubs: list[Stub], indexes: Indexes, folder: Path) -> Variables:
    settings = indexes.settings
    pages = {stub.name: [write_stub(stub, folder)] for stub in stubs}
    local = write_index(folder / "index", {**(indexes.wheelhouse or {}), **request.pages, **pages})
    urls = (
        [local] if indexes.wheelhouse is not None else [indexes.url_of(PYPI), local, *indexes.extras.values()]
    )
    return {
        **{name: None for name in os.environ if name.startswith("PIP_")},
        **({"PIP_CERT": str(Path(settings.certificates).resolve())} if settings.certificates else {}),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_INDEX_URL": urls[0],
        "PIP_EXTRA_INDEX_URL": " ".join(urls[1:]),
        "PIP_ONLY_BINARY": ":all:",
        "PIP_NO_INPUT": "1",
        "PIP_TIMEOUT": str(settings.timeout),
        "PIP_RETRIES": str(settings.retries),
    }


def _look_up_files(name: str, pin: Pin, request: Request, indexes: Indexes) -> Resolved:
    sources = [(PYTORCH, request.pages[name])] if name in request.pages else []
    # An older torch from PyPI is how discovery learns that the packages want that release.
    if not sources or name == "torch":
        sources.append((indexes.home_of(name), indexes.files(name, indexes.home_of(name))))
    for index, files in sources:
        spellings = {pin.version.lower(), str(Version(pin.version))}
        if found := tuple(file for file in files if file.version in spellings):
            return Resolved(version=pin.version, index=index, files=found, via=pin.via)
    raise Unresolvable(f"pip-tools chose {name} {pin.version}, which the index that it must come from lacks")


def _failure(log: str, indexes: Indexes) -> EnvlockError:
    """Return the error that pip-tools' log stands for.

    pip reports an index that it cannot reach as a package that does not exist, so that is checked.
    """
    if found := re.search(r"No matching distribution found for ([\w.-]+)(\S*)", log):
        files = indexes.files(found[1], indexes.home_of(found[1]))
        cause = f"no wheel of {found[1]}{found[2]} suits the image"
        source_only = [found[1]] if files and not any(file.is_wheel for file in files) else []
        return Unresolvable(cause, source_only, None if files else found[1])
    lines = [line.strip() for line in redact(log).splitlines() if line.strip()]
    if "ResolutionImpossible" in log:
        clash = next((line for line in lines if "Cannot install" in line), "the requirements conflict")
        return Unresolvable(clash.removeprefix("ERROR: "))
    return IndexUnreachable(PYPI, f"pip-tools failed: {lines[-1][:600] if lines else 'it did not say why'}")
