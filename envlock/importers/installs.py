"""Work out what an install leaves in an environment, and above all which build of torch."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import SpecifierSet

from envlock.importers.reading import INFERRED, STATED, Clue, Scope, shown, text_on_disk, untold
from envlock.model.direct import parse_direct
from envlock.model.errors import InputError
from envlock.model.packages import canonical_name
from envlock.model.secrets import without_credentials
from envlock.model.versions import Dotted
from envlock.packages.index.named import is_public
from envlock.requirements.indexes import NamedIndex
from envlock.rules.names.torch import find_build

COMPANIONS = ("torchvision", "torchaudio")
# Their releases each require one release of torch, which an installer then puts in place of the one there.
_BRING_THEIR_TORCH = (*COMPANIONS, "torchtext", "xformers", "vllm", "sglang")
_FLAVOUR = r"cu[0-9]{2,3}|cpu|rocm[0-9.]*|xpu"
_WHEEL = re.compile(
    r"(?:^|/)([A-Za-z0-9][\w.]*)-([0-9][\w.+]*)(?:-\d\w*)?-([\w.]+)-[\w.]+-[\w.]+\.whl(?:$|[#?])"
)


class InstallArgument(NamedTuple):
    text: str
    origin: str
    certain: bool = True

    @property
    def name(self) -> str:
        return canonical_name(re.split(r"[^\w.-]", self.text)[0])


class Index(NamedTuple):
    """A `sole` index stands in place of PyPI, and not beside it.

    `tells_only_torch` marks one that is listed for the sake of torch's build, and is not to be carried over.
    """

    url: str
    origin: str
    sole: bool = False
    is_page: bool = False
    tells_only_torch: bool = False

    @property
    def flavour(self) -> str | None:
        """cu126 for one of PyTorch's indexes or a mirror of one. Other projects also have a cu126 folder."""
        found = re.fullmatch(rf"(.*?)/?\b({_FLAVOUR})(?:/(?:torch|simple|torch_\w+\.html))?/*", self.url)
        return found[2] if found and (self.sole or "torch" in found[1]) else None


@dataclass
class InstallCommand:
    """One run of an installer."""

    wanted: list[InstallArgument] = field(default_factory=list)
    constraints: list[InstallArgument] = field(default_factory=list)
    overrides: list[InstallArgument] = field(default_factory=list)
    indexes: list[Index] = field(default_factory=list)
    flags: set[str] = field(default_factory=set)
    files: set[str] = field(default_factory=set)
    unread: list[InstallArgument] = field(default_factory=list)
    weight: int = STATED


def install(scope: Scope, request: InstallCommand) -> None:
    named = [pair for wanted in request.wanted if (pair := _parsed(scope, wanted, request))]
    torches = [(wanted, each) for wanted, each in named if each.name == "torch"]
    others = [(wanted, each) for wanted, each in named if each.name != "torch"]
    if torches:
        _install_torch(scope, request, torches)
    elif "--no-deps" not in request.flags:
        _torch_as_dependency(scope, request, others)

    for wanted, requirement in others:
        _add_package(scope, request, wanted, requirement)
    for key, limits in (("constraints", request.constraints), ("overrides", request.overrides)):
        for limit in limits:
            scope.reading.add_to(key, limit.text, limit.origin)

    for file in request.unread:
        scope.reading.cannot_read(file.text, file.origin, "the file is not in reach, or the build changes it")
    for index in request.indexes:
        _note_index(scope, index)


def require_index(scope: Scope, index: NamedIndex) -> None:
    """List an index in `python.indexes`, so that PyPI's packages of the same names do not replace its own."""
    if index.is_for_torch:
        return
    url = without_credentials(index.url)
    if not index.host or "$" in url:
        why = "its URL is not in the file; name it in ENVLOCK_EXTRA_INDEXES and in python.indexes"
        scope.reading.leave_out(f"the index {url}" if url else "no-index", index.origin, why)
    elif not is_public(index):
        remark = f"set ENVLOCK_EXTRA_INDEXES={index.setting_name}={url}"
        scope.reading.add_to("indexes", index.setting_name, index.origin, remark)


def _note_index(scope: Scope, index: Index) -> None:
    if index.flavour or index.tells_only_torch or re.search(r"torch_\w+\.html|^auto$|^$", index.url):
        return
    if not index.is_page:
        require_index(scope, NamedIndex(index.url, index.origin))
    elif index.url.startswith("http") and "$" not in index.url:
        scope.reading.add_to("find_links", without_credentials(index.url), index.origin)
    elif scope.opener is text_on_disk and Path(scope.path(index.url)).is_dir():
        scope.reading.add_to("find_links", scope.path(index.url), index.origin)
    else:
        why = "it is not in reach; put its URL or folder in python.find_links"
        scope.reading.leave_out(f"--find-links {index.url}", index.origin, why)


def _parsed(
    scope: Scope, wanted: InstallArgument, request: InstallCommand
) -> tuple[InstallArgument, Requirement] | None:
    text = wanted.text
    wheel = _WHEEL.search(unquote(wanted.text.partition(";")[0].strip()))
    if wheel and wheel[1] in ("torch", *COMPANIONS):
        text = f"{wheel[1]}=={wheel[2]}" + "".join(text.partition(";")[1:])
        if wheel[1] == "torch":
            folder = wanted.text.rpartition("/")[0]
            request.indexes.append(Index(folder, wanted.origin, sole=True, tells_only_torch=True))

    try:
        requirement = Requirement(text)
    except (InvalidRequirement, RecursionError):
        requirement = None

    if not requirement or requirement.url or text.endswith((".whl", ".gz", ".zip")):
        _not_by_name(scope, wanted)
        return None
    applies = scope.applies(str(requirement.marker or ""))
    requirement.name = canonical_name(requirement.name)
    if applies or requirement.name == "torch":
        requirement.marker = None
    if applies is None and requirement.name == "torch":
        wanted = wanted._replace(certain=False)
    return None if applies is False else (wanted, requirement)


def _not_by_name(scope: Scope, wanted: InstallArgument) -> None:
    text = wanted.text
    reading = scope.reading
    if re.search(r"^torch(?:$|[=<>~ @$*])|(?:^|/)torch(?:\*|-[\d$*])|/pytorch/pytorch\b", text):
        why = "its value is not in the file" if "$" in text or text.endswith("=") else "that names no release"
        _forget_torch(scope, untold(wanted.origin, f"it is installed as `{shown(text)}`, and {why}"))
    elif text.startswith("$") or "*" in text:
        reading.cannot_read(text, wanted.origin, "what it stands for is not in the file")
    elif re.search(r"[/@]|^\.|\.(?:whl|gz|zip)$", text):
        _add_place(scope, wanted)
    else:
        reading.leave_out(text, wanted.origin, "it is not a requirement that pip would accept")


def _add_place(scope: Scope, wanted: InstallArgument) -> None:
    """Add a package that is given by URL or path.

    A URL stays as it is, less its credentials. A path becomes the one on this disk.
    """
    reading = scope.reading
    text = without_credentials(wanted.text)
    path, bracket, extras = text.partition("[")
    is_local = "://" not in text and not re.search(r"@(?!\s*\.)", text)
    if is_local and "@" in text:
        # A folder has its own name, and pip takes its extras after the path.
        name, _, path = map(str.strip, text.partition(";")[0].partition("@"))
        _, bracket, extras = name.partition("[")
    try:
        if not is_local:
            direct = parse_direct(text)
        elif found := scope.on_disk(path):
            direct = parse_direct(f"./{os.path.relpath(found)}{bracket}{extras}")
        else:
            raise InputError("it is not among the files that are in reach")
    except InputError as problem:
        reading.leave_out(text, wanted.origin, problem.message)
        return

    if is_local and scope.path(path) == scope.path(".") and reading.project is None:
        reading.project = Clue(direct.location, wanted.origin)
        reading.extras += filter(None, direct.extras.strip("[]").split(","))
    elif scope.applies(direct.marker) is not False:
        reading.packages[direct.name or direct.location] = Clue(str(direct), wanted.origin)


def _forget_torch(scope: Scope, clue: Clue) -> None:
    scope.reading.clues.update(torch=clue, suffix=clue)
    scope.fresh = False


def _install_torch(
    scope: Scope, request: InstallCommand, torches: list[tuple[InstallArgument, Requirement]]
) -> None:
    clues = scope.reading.clues
    on_torch = (
        each for each in (*request.constraints, *request.overrides) if re.match(r"torch\s*[=<>~!]", each.text)
    )
    limits = [pair for each in on_torch if (pair := _parsed(scope, each, request))]
    specifier = SpecifierSet(",".join(str(each.specifier) for _, each in (*torches, *limits)))
    wanted = next((one for one, each in (*torches, *limits) if "==" in str(each.specifier)), torches[0][0])
    if not scope.fresh and _already_met(scope, request, specifier):
        return
    if not all(each.certain for each, _ in torches):
        choices = " or ".join(dict.fromkeys(f"`{shown(each.text)}`" for each, _ in torches))
        _forget_torch(scope, untold(wanted.origin, f"{choices} is installed only under a condition"))
        return

    clues["torch"], local = _version(specifier, wanted.origin, request)
    clues["suffix"] = suffix_clue(local, wanted.origin) or _suffix_by_index(scope, request, wanted.origin)
    scope.fresh = False
    if is_exact(clues["torch"].value):
        scope.reading.unread.clear()


def is_exact(version: str | None) -> bool:
    return bool(version and re.fullmatch(r"[0-9]+\.[0-9]+\.[0-9]+", version))


def _already_met(scope: Scope, request: InstallCommand, specifier: SpecifierSet) -> bool:
    """Say whether the torch that is installed already meets a request.

    An installer leaves alone what satisfies it, whatever the index.
    """
    have = scope.reading.value("torch")
    suffix = scope.reading.value("suffix")
    pinned = any(each.operator == "==" for each in specifier)
    if "--force-reinstall" in request.flags or ("--upgrade" in request.flags and not pinned):
        return False
    if have and is_exact(have):
        return specifier.contains(f"{have}+{suffix}" if suffix else have)
    return not pinned


def _version(specifier: SpecifierSet, origin: str, request: InstallCommand) -> tuple[Clue, str]:
    """Return the release, and the local part of its version."""
    pins = sorted((each.version for each in specifier if each.operator in ("==", "===")), key=len)
    if pins and "*" not in pins[-1]:
        if not specifier.contains(pins[-1], prereleases=True):
            return untold(origin, f"no release meets `{shown(str(specifier))}`"), ""
        release, _, local = pins[-1].partition("+")
        return release_clue(release, origin, request.weight), local
    if "--pre" in request.flags or any("nightly" in index.url for index in request.indexes):
        return untold(origin, "it is the nightly build of the day that this was installed"), ""
    if not specifier:
        return untold(origin, "it is not pinned, so it is whatever was newest when this was installed"), ""

    text = re.sub(r"\+[\w.]+", "", str(specifier))
    return Clue(
        value=text,
        origin=origin,
        remark="a range: which release is installed cannot be told",
        weight=INFERRED,
    ), ""


def release_clue(release: str, origin: str, weight: int) -> Clue:
    found = re.fullmatch(r"v?([0-9]{1,3}\.[0-9]{1,3})(\.[0-9]{1,3})?(?:\.post[0-9]+)?", release)
    if not found:
        return untold(
            origin, f"{shown(release)} is a nightly, a candidate or a vendor's own build, not a release"
        )
    return Clue(found[1] + (found[2] or ".0"), origin, weight=weight)


def suffix_clue(local: str, origin: str, remark: str | None = None, weight: int = STATED) -> Clue | None:
    if found := re.match(r"cu[0-9]{2,3}(?![0-9])|cpu", local):
        return Clue(value=found[0], origin=origin, remark=remark, weight=weight)
    return untold(origin, f"`{shown(local)}` is not one of PyTorch's CUDA builds") if local else None


def _suffix_by_index(scope: Scope, request: InstallCommand, origin: str) -> Clue:
    version = scope.reading.value("torch")
    release = Dotted(version) if version and is_exact(version) else None
    sole = [index for index in request.indexes if index.sole][-1:]
    indexes = [*sole, *(index for index in request.indexes if not index.sole)]
    for index in indexes:
        if (
            re.search(r"^\$|torch.*\$|/cu/?$|/whl/?$|torch_\w+\.html$|^auto$", index.url)
            and not index.flavour
        ):
            return untold(index.origin, f"which build `{shown(index.url)}` gives cannot be told")

    offers = {index.flavour: index for index in indexes if index.flavour}
    if len(offers) > 1:
        return untold(origin, f"its indexes offer {' and '.join(offers)}")
    for flavour, index in offers.items():
        # Beside PyPI, the index's wheel wins for its local version, but only if it has this release.
        lacks = release and find_build(release, flavour, scope.platform, scope.facts).published == "no"
        if index.sole or (release and not lacks):
            return suffix_clue(flavour, index.origin, "from the index", request.weight) or untold(origin, "")
        if not release:
            return untold(index.origin, f"it is {flavour} only if PyPI had no newer torch than that index")

    if sole and not offers and "torch" in sole[0].url:
        return untold(sole[0].origin, f"which build `{shown(sole[0].url)}` gives cannot be told")
    return _pypi_suffix(scope, release, origin)


def _pypi_suffix(scope: Scope, release: Dotted | None, origin: str) -> Clue:
    if release and (suffix := find_build(release, None, scope.platform, scope.facts).suffix):
        return Clue(value=suffix, origin=origin, remark="the build that PyPI serves", weight=INFERRED)
    cause = (
        f"the catalog does not know PyPI's {release}" if release else "that differs from release to release"
    )
    return untold(origin, f"it is the build that PyPI serves, and {cause}")


def _torch_as_dependency(
    scope: Scope, request: InstallCommand, others: list[tuple[InstallArgument, Requirement]]
) -> None:
    for wanted, requirement in others:
        if requirement.name not in _BRING_THEIR_TORCH or _is_there(scope, request, requirement):
            continue
        if scope.fresh:
            _install_torch(scope, request, [(wanted, Requirement("torch"))])
            why = f"it is not named, and comes as a requirement of `{shown(wanted.text)}`"
            if not scope.reading.value("torch"):
                scope.reading.clues["torch"] = untold(wanted.origin, why)
        elif not _matches_torch(scope, requirement):
            scope.reading.cannot_read(wanted.text, wanted.origin, "it requires a torch of its own choosing")


def _is_there(scope: Scope, request: InstallCommand, requirement: Requirement) -> bool:
    unchanged = not request.flags & {"--upgrade", "--force-reinstall"} and "==" not in str(
        requirement.specifier
    )
    return unchanged and requirement.name in scope.reading.packages


def _matches_torch(scope: Scope, requirement: Requirement) -> bool:
    """Say whether it is pinned to the companion release of the torch that is there."""
    version = scope.reading.value("torch")
    if not (version and is_exact(version) and requirement.name in COMPANIONS):
        return False
    own = getattr(find_build(Dotted(version), None, scope.platform, scope.facts), requirement.name)
    return str(requirement.specifier).partition("+")[0] == f"=={own}"


def _add_package(
    scope: Scope, request: InstallCommand, wanted: InstallArgument, requirement: Requirement
) -> None:
    reading = scope.reading
    name = requirement.name
    text = str(requirement)
    if "+" in str(requirement.specifier):
        if name not in (*COMPANIONS, "xformers") and not any(index.is_page for index in request.indexes):
            reading.leave_out(text, wanted.origin, "this build is served only by an index of its own")
            return
        text = re.sub(r"\+[\w.]+", "", text)

    clue = Clue(
        value=text,
        origin=wanted.origin,
        remark=None if wanted.certain else "under a condition",
        weight=request.weight,
    )
    before = reading.packages[name].value if name in reading.packages else None
    if requirement.marker:
        reading.packages[text] = clue
    elif "--no-build-isolation" in request.flags and len(request.wanted) == 1:
        reading.extensions[name] = clue._replace(remark="compiled against torch, with --no-build-isolation")
    elif (
        "==" in text
        or "--upgrade" in request.flags
        or ("==" not in (before or "") and (requirement.specifier or not before))
    ):
        reading.packages[name] = clue


def uninstall(scope: Scope, names: list[str], origin: str) -> None:
    for name in map(canonical_name, names):
        scope.reading.packages.pop(name, None)
        if name in ("torch", "pytorch"):
            _forget_torch(scope, untold(origin, "it is uninstalled here"))
            scope.fresh = True
