"""The facts of a torch build, from four members of its wheel. A remote wheel gives up about 10 MB."""

import ast
import re
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from envlock.binaries.archives import Wheel, file_name_of, open_wheel
from envlock.catalog import records
from envlock.catalog.files import Row
from envlock.model.archs import Arch
from envlock.model.errors import InputError
from envlock.model.hardware import MACHINES
from envlock.model.packages import canonical_name
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda

if TYPE_CHECKING:
    from envlock.system.http import Http

_VERSION = "torch/version.py"
_PARSER = "torch/utils/cpp_extension.py"
_LIBRARY = "torch/lib/libtorch_python.so"
_TARGET = rb"(?:sm|compute)_[1-9][0-9]{1,2}[af]?"
_ARCH_LIST = re.compile(_TARGET + rb"(?: " + _TARGET + rb"){0,63}(?=\0)")
_LONGEST_LIST = 1024
_MOST_LIBRARY_BYTES = 512 * 2**20


class TorchRows(NamedTuple):
    """One wheel as rows of torch_builds, torch_pypi and torch_arch_parser."""

    build: Row
    release: Row
    parser: Row | None

    @property
    def torch_build(self) -> TorchBuild:
        return records.torch_build(self.build, self.release)


def read_torch_build(location: str | Path, http: "Http | None" = None) -> TorchBuild:
    """Read a torch build's facts from one of its wheels.

    Its Pythons are those of this one file.
    """
    return read_torch_wheel(location, http).torch_build


def read_torch_wheel(location: str | Path, http: "Http | None", siblings: Iterable[str] = ()) -> TorchRows:
    """Read the catalog's rows for a torch wheel.

    `siblings` are the file names of the same build for other Pythons.
    """
    name = file_name_of(location)
    parts = re.fullmatch(
        rf"torch-([0-9]+(?:\.[0-9]+)*)(\+[^-]+)?-.*_({'|'.join(MACHINES.values())})\.whl", name
    )
    if not parts:
        raise InputError("not the name of a Linux wheel of a torch release", file=name)

    version, local, machine = parts.groups()
    with open_wheel(location, http) as wheel:
        stated = wheel.read(_VERSION).decode(errors="replace")
        cuda = _assigned(stated, "cuda", r"[0-9]{1,2}\.[0-9]")
        # All of a release's wheels share their METADATA, so a CPU build lists libraries that it never gets.
        pins = requirements_of(wheel.metadata()) if cuda else {}
        targets = _arch_list(wheel) if cuda else []
        parser = _parser_row(wheel)

    suffix = suffix_of_cuda(Dotted(cuda)) if cuda else "cpu"
    if local not in (None, f"+{suffix}"):
        raise InputError(f"its name says {local[1:]}, and its {_VERSION} says {suffix}", file=name)
    index = "PyTorch's index" if local else "PyPI"
    of_targets = f", arch string in {_LIBRARY}" if targets else ""
    source = f"{index} {name} ({_VERSION}, METADATA{of_targets})"
    common = {"torch": version, "platform": machine, "source": source}
    common |= {library: _pin(pins, f"nvidia-{library}") for library in ("cudnn", "nccl")}
    listed = listing_cells([name, *siblings])
    build = common | _arch_cells(targets) | {"suffix": suffix, "published": "yes", "pythons": "", "glibc": ""}
    build |= {"pypi_default": "no", **own_cells(listed)} if local else {"pypi_default": "yes"}
    release = (
        common | listed | {"pypi_variant": suffix, "arch_list": " ".join(targets), "evidence": "measured"}
    )
    release |= {"cuda_toolkit": _pin(pins, "cuda-toolkit"), "triton": _pin(pins, "triton")}
    release["git_commit"] = _assigned(stated, "git_version", "[0-9a-f]{40}")
    origin = {"torch": version, "evidence": "measured", "source": f"{index} torch=={version} {_PARSER}"}
    return TorchRows(build, release, parser and parser | origin)


def listing_cells(names: Iterable[str]) -> Row:
    """Return the Pythons and platform tags in the file names of one build."""
    tags = [name.removesuffix(".whl").split("-")[-3:] for name in names]
    found = ((re.fullmatch(r"cp3([0-9]{1,2})", python), abi) for python, abi, _ in tags)
    pythons = sorted({(int(match[1]), "t" if abi.endswith("t") else "") for match, abi in found if match})
    return {
        "pythons": " ".join(f"3.{minor}{free_threaded}" for minor, free_threaded in pythons),
        "platform_tags": " ".join(sorted({platform for _, _, platform in tags})),
    }


def own_cells(listed: Row) -> Row:
    """Return what a build that is not on PyPI states for itself. A bare linux tag promises no glibc."""
    glibcs = re.findall(r"manylinux_([0-9]+)_([0-9]+)", listed["platform_tags"])
    glibc = min((Dotted(f"{major}.{minor}") for major, minor in glibcs), default="")
    return {"pythons": listed["pythons"], "glibc": str(glibc)}


def requirements_of(metadata: str) -> dict[str, str]:
    """Return each package that is required without an extra, with its specifier."""
    pattern = r"(?m)^Requires-Dist: *([\w.-]+) *(?:\[[^\]\n]*\])? *\(?([^;()\n]*)(.*)$"
    found = re.findall(pattern, metadata.replace("\r\n", "\n").partition("\n\n")[0])
    return {
        canonical_name(name): "".join(wanted.split()) for name, wanted, rest in found if "extra" not in rest
    }


def _pin(pins: dict[str, str], package: str) -> str:
    wanted = next(
        (text for name, text in pins.items() if re.fullmatch(rf"{package}(?:-cu[0-9]+)?", name)), ""
    )
    return wanted.removeprefix("==") if re.fullmatch(r"[\w.+*,<>=!~]{0,80}", wanted) else ""


def _assigned(source: str, name: str, pattern: str) -> str:
    found = re.search(rf"""(?m)^{name}\b[^=\n]*= *['"]({pattern})""", source)
    return found[1] if found else ""


def _arch_list(wheel: Wheel) -> list[str]:
    """Return what torch.cuda.get_arch_list() returns: one string among the library's constants."""
    if _LIBRARY not in wheel or wheel.getinfo(_LIBRARY).file_size > _MOST_LIBRARY_BYTES:
        return []
    singles = set()
    tail = b""
    for chunk in wheel.chunks(_LIBRARY):
        text = tail + chunk
        fresh = len(tail)
        tail = text[-_LONGEST_LIST:]
        if b"sm_" in text:
            for found in _ARCH_LIST.finditer(text):
                if found.end() >= fresh and b" " in found[0]:
                    return found[0].decode().split()
                singles |= {found[0].decode()} if found.end() >= fresh else set()
    return list(singles) if len(singles) == 1 else []


def _arch_cells(targets: list[str]) -> Row:
    if not targets:
        return {"sass": "", "ptx": "", "arch_evidence": ""}
    sass, ptx = (
        " ".join(map(str, sorted({Arch.parse(target) for target in targets if target.startswith(kind)})))
        for kind in ("sm_", "compute_")
    )
    return {"sass": sass or "none", "ptx": ptx or "none", "arch_evidence": "measured"}


def _parser_row(wheel: Wheel) -> Row | None:
    """Return what the release accepts in TORCH_CUDA_ARCH_LIST. Its source is parsed, never run."""
    if _PARSER not in wheel:
        return None
    source = wheel.read(_PARSER, 2**21)
    try:
        values = {
            target.id: node.value
            for node in ast.walk(ast.parse(source))
            if isinstance(node, ast.Assign | ast.AnnAssign)
            for target in (node.targets if isinstance(node, ast.Assign) else [node.target])
            if isinstance(target, ast.Name)
        }
        accepted = sorted(map(Arch.parse, _literal(values["supported_arches"])))
        names = [f"{name}={archs}" for name, archs in dict(_literal(values["named_arches"])).items()]
        bounds = [str(Dotted(_literal(key))) for key in getattr(values.get("CUDA_GCC_VERSIONS"), "keys", ())]
    except (SyntaxError, ValueError, TypeError, LookupError, AttributeError, RecursionError, InputError):
        return None

    if not all(re.fullmatch(r"[\w+]+=[\w.;+]+", name) for name in names):
        return None
    return {
        "accepted_values": " ".join(map(str, accepted)),
        "named_archs": " ".join(names),
        "accepts_native": "yes" if re.search(rb"""_arch_list == ["']native["']""", source) else "no",
        "gcc_bounds_known_for_cuda": " ".join(bounds),
    }


def _literal(node: ast.expr | None) -> Any:
    """Return a constant, also inside a call such as OrderedDict([...])."""
    return ast.literal_eval(node.args[0] if isinstance(node, ast.Call) else node or "")
