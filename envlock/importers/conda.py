"""conda's packages, on a command line and in environment.yml."""

import posixpath
import re
from typing import Any

from envlock.importers.installs import InstallArgument, InstallCommand, install, release_clue
from envlock.importers.pip import add_line
from envlock.importers.reading import INFERRED, STATED, Clue, Scope, Text, shown, untold
from envlock.importers.structured import load_yaml, origin_of
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.requirements.tables import items

_SPEC = re.compile(
    r"(?:[\w./:-]+::)?([\w.-]+)\s*(?:(==|=)?\s*([^\s=]*(?:(?<=[<>!~])=[^\s=]*)*))(?:[=\s]+(\S+))?"
)
_TORCH = ("pytorch", "pytorch-gpu", "pytorch-cpu", "pytorch-nightly")
# In the order in which they tell torch's CUDA.
CUDA_NAMES = ("pytorch-cuda", "cudatoolkit", "cuda-version")
_IMPLIED = re.compile(r"python|pip|cpuonly|pytorch-mutex")
# A conda name need not be the same project on PyPI, so only these few are carried over.
_SAME_ON_PYPI = re.compile(
    r"torchvision|torchaudio|numpy|scipy|pandas|matplotlib|scikit-learn|scikit-image|pillow|tqdm|pyyaml|h5py"
    r"|requests|transformers|datasets|accelerate|einops|tensorboard|pytorch-lightning|xformers"
)


def python_clue(text: str, origin: str, remark: str | None = None, weight: int = STATED) -> dict[str, Clue]:
    """Return the clue for a version such as 3.11, 3.11.4 or python3.11, if the text is one."""
    found = re.fullmatch(r"(?:.*python[@-]?)?(3\.[0-9]{1,2})(?:\.[0-9*]+)?\*?", text)
    return {"python": Clue(value=found[1], origin=origin, remark=remark, weight=weight)} if found else {}


def is_carried(name: str) -> bool:
    """Return whether envlock takes anything from a conda package of this name."""
    return name in ("python", *_TORCH, *CUDA_NAMES) or bool(_SAME_ON_PYPI.fullmatch(name))


def install_conda(scope: Scope, specs: list[InstallArgument]) -> None:
    found = {}
    for spec in specs:
        if parts := _SPEC.fullmatch(spec.text):
            found[parts[1].lower()] = spec, parts[2] or "", parts[3], parts[4] or ""
        else:
            scope.reading.cannot_read(spec.text, spec.origin, "it is not a conda package that can be read")

    request = InstallCommand(flags={"--no-deps"})
    if (python := scope.reading.clues.get("python")) and python.weight == INFERRED:
        # conda has a Python of its own, so the one from apt is not the one in use.
        del scope.reading.clues["python"]

    for name, (spec, operator, version, _) in found.items():
        if name == "python":
            scope.reading.clues.update(python_clue(version, spec.origin))
        elif name in _TORCH:
            # Beside pytorch itself, conda-forge's pytorch-gpu only chooses the build.
            if name == "pytorch" or "pytorch" not in found or _specifier(operator, version):
                _install_pytorch(scope, found, name)
        elif _SAME_ON_PYPI.fullmatch(name):
            request.wanted.append(spec._replace(text=name + _specifier(operator, version)))
        elif name not in CUDA_NAMES and not _IMPLIED.fullmatch(name):
            scope.reading.leave_out(
                spec.text, spec.origin, "a conda package: add it by its name on PyPI, if it has one"
            )
    install(scope, request)


def _specifier(operator: str, version: str) -> str:
    """Translate a conda version to a specifier.

    To conda, =2.1 means 2.1.*. With three numbers, that leaves one release.
    """
    if not version or version == "*" or not version[0].isdigit():
        return version.strip("*")
    release = version.rstrip(".*")
    is_prefix = version.endswith("*") or operator != "=="
    if is_prefix and release.count(".") < 2:
        return f"=={release}.*"
    return f"=={release}"


def _install_pytorch(
    scope: Scope, found: dict[str, tuple[InstallArgument, str, str, str]], name: str
) -> None:
    spec, operator, version, build = found[name]
    specifier = _specifier(operator, version)
    origin = spec.origin
    if not specifier and not scope.fresh and scope.reading.value("torch"):
        scope.reading.cannot_read(spec.text, origin, "conda may replace the torch that is there")
        return
    if not spec.certain or "$" in version:
        torch = untold(origin, f"`{shown(spec.text)}` depends on a condition or a variable")
    elif re.fullmatch(r"==[^*,]+", specifier):
        torch = release_clue(specifier[2:], origin, STATED)
    elif re.fullmatch(r"(?:[<>=!~]=?[0-9][0-9.*]*,?)+", specifier):
        torch = Clue(
            value=specifier,
            origin=origin,
            remark="a range: which release is installed cannot be told",
            weight=INFERRED,
        )
    else:
        torch = untold(origin, "conda's pytorch is not pinned")

    suffix = _suffix(found, "cpu" if name == "pytorch-cpu" or "cpuonly" in found else build, origin)
    scope.reading.clues.update(torch=torch, suffix=suffix if spec.certain else torch)
    scope.fresh = False


def _suffix(found: dict[str, tuple[InstallArgument, str, str, str]], build: str, origin: str) -> Clue:
    remark = "conda's build today; envlock installs the wheel for the same CUDA"
    if "cpu" in build:
        return Clue("cpu", origin, "conda's CPU build")
    if in_build := re.search(r"cuda([0-9]{1,2}?)\.?([0-9])(?![0-9]|\.[0-9]_)", build):
        return Clue(f"cu{in_build[1]}{in_build[2]}", origin, remark)
    for spec, _, version, _ in (found[name] for name in CUDA_NAMES if name in found):
        if cuda := re.match(r"[0-9]{1,2}\.[0-9](?![0-9])", version):
            return Clue(suffix_of_cuda(Dotted(cuda[0])), spec.origin, remark)
    return untold(origin, "conda chooses the CUDA of its pytorch, and none is pinned")


def read_environment_file(scope: Scope, file: Text, folder: str = "") -> None:
    entries = items(load_yaml(file).get("dependencies"))
    specs = [str(entry).strip() for entry in entries if not isinstance(entry, dict)]
    install_conda(scope, [InstallArgument(spec, origin_of(file, spec)) for spec in specs])
    request = InstallCommand()
    lines: list[Any] = [
        line for entry in entries if isinstance(entry, dict) for line in items(entry.get("pip"))
    ]
    for line in map(str, lines):
        add_line(scope, request, line.strip(), origin_of(file, line), folder)
    install(scope, request)


def _read_spec_file(scope: Scope, file: Text) -> None:
    """Read a file with a spec on each line or, in an explicit lock, a package's URL."""
    specs = []
    for number, line in enumerate(map(str.strip, file.text.split("\n")), 1):
        if line and not line.startswith(("#", "@")):
            archive = re.search(r"/([^/]+)-([^-/]+)-([^-/]+)\.(?:conda|tar\.bz2)(?:#|$)", line)
            specs.append(
                InstallArgument(
                    "{}=={}={}".format(*archive.groups()) if archive else line, f"{file.name}:{number}"
                )
            )
    install_conda(scope, specs)


def conda_command(scope: Scope, words: list[str], origin: str, certain: bool) -> None:
    """Read conda's `install`, `create`, `update` and their `env` forms. `words` follow the program's name."""
    arguments = []
    files = []
    rest = iter(words)
    for word in rest:
        option, _, value = word.partition("=")
        if option in ("-f", "--file", "-n", "--name", "-c", "--channel", "-p", "--prefix", "-r", "--solver"):
            value = value or next(rest, "")
            if option in ("-f", "--file"):
                files.append(value)
        elif not word.startswith("-"):
            arguments.append(word)

    is_env = arguments[:1] == ["env"]
    verb, *specs = arguments[is_env:] or [""]
    if verb not in ("install", "create", "update"):
        return

    scope.fresh = scope.fresh or verb == "create"
    for name in files or ["environment.yml"] * is_env:
        if not (file := scope.open(name)):
            scope.reading.cannot_read(name, origin, "the file is not in reach")
        elif name.endswith((".yml", ".yaml")):
            read_environment_file(scope, file, posixpath.dirname(name))
        else:
            _read_spec_file(scope, file)
    install_conda(
        scope, [InstallArgument(spec, origin, certain) for spec in specs if verb != "update" and not is_env]
    )
