"""Signs of an edit in an unsealed lock. With no hash to check, only its contradictions can show one."""

from collections.abc import Iterator

from envlock.model.direct import is_direct
from envlock.model.facts import Facts
from envlock.model.hardware import MACHINES
from envlock.model.lock import Lock
from envlock.model.packages import LockedPackage, admits, canonical_name
from envlock.model.requirement import requirement_name
from envlock.model.spec import Spec
from envlock.model.torch_builds import TorchBuild
from envlock.rules.driver import driver_floor
from envlock.rules.names.images import describe_image


def contradictions(lock: Lock, spec: Spec, facts: Facts) -> Iterator[str]:
    yield from _in_torch(lock, facts)
    yield from _in_the_stack(lock, spec, facts)
    if not lock.stack_only:
        yield from _in_the_requests(lock)
        for name, package in lock.packages.items():
            yield from _in_a_package(name, package, lock)


def _in_torch(lock: Lock, facts: Facts) -> Iterator[str]:
    torch = lock.torch_build
    if torch is None:
        return
    wheel = lock.packages.get("torch")
    if not lock.stack_only and not (wheel and wheel.version in (torch.label, str(torch.version))):
        yield f"it names torch {torch.label}, and locks {wheel.file if wheel else 'no wheel of it'}"

    known = next((build for build in facts.torch_builds if _same_build(build, torch)), None)
    if known and torch.on_pypi and not known.on_pypi:
        yield f"it takes torch {torch.label} from PyPI, which has another build"
    if known and known.sass and torch.evidence == known.evidence and torch.sass != known.sass:
        yield f"it gives torch {torch.label} code for other GPUs than it has"


def _same_build(one: TorchBuild, other: TorchBuild) -> bool:
    return (one.label, one.platform) == (other.label, other.platform)


def _in_the_stack(lock: Lock, spec: Spec, facts: Facts) -> Iterator[str]:
    by_name = describe_image(lock.base_image, lock.platform, facts).cuda
    if by_name and lock.base.cuda and by_name.series != lock.base.cuda.series:
        yield f"it gives {lock.base_image} the facts of a CUDA {lock.base.cuda} image"
    floor = driver_floor(lock.stack(spec), facts)
    if floor and floor.major > lock.driver_floor.major:
        yield f"its driver floor is {lock.driver_floor}, and its CUDA needs {floor}"


def _in_the_requests(lock: Lock) -> Iterator[str]:
    compiled = {source.name for source in lock.extensions.sources}
    for text in lock.requested:
        name = requirement_name(text)
        if ";" in text or is_direct(text) or name in compiled:
            continue
        package = lock.packages.get(name)
        if not (package and admits(text.removeprefix(name).rpartition("]")[2], package.version)):
            yield f"it does not meet the requirement {text}"

    for audited in lock.audit:
        package = lock.packages.get(audited.name)
        if not package or package.version != audited.version:
            yield f"it holds the facts of {audited.label}, which it does not lock"


def _in_a_package(name: str, package: LockedPackage, lock: Lock) -> Iterator[str]:
    for parent in package.via:
        if parent not in lock.packages:
            yield f"{name} is there for {parent}, which it does not lock"

    parts = package.file.removesuffix(".whl").split("-")
    if len(parts) < 5 or not lock.python:
        return
    pythons, abi, platform = parts[-3:]
    if canonical_name(parts[0]) != name or not admits(package.version, parts[1]):
        yield f"it locks {package.file} as {name} {package.version}"
    if abi.startswith("cp") and "cp{}{}".format(*lock.python.series) not in pythons.split("."):
        yield f"{package.file} is not for Python {lock.python}"
    if platform != "any" and MACHINES[lock.platform] not in platform:
        yield f"{package.file} is not for {lock.platform}"
