"""Whether the image, and what is installed in it, is the lock's."""

from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_version

from envlock.containers import labels
from envlock.model.findings import Finding, Layer, error, warning
from envlock.model.lock import Lock
from envlock.model.spec.image import ImageSpec
from envlock.model.versions import Dotted
from envlock.validation.report import Outcome, ProbeReport, of_step, outcome

REBUILD = "run `envlock build`, and make changes in the lock's file, not in the image"


def layer_of(package: str) -> Layer:
    if package.startswith("nvidia-"):
        return "libraries"
    return "framework" if package == "torch" else "python"


def not_the_locks(found: str | None, lock_id: str) -> Finding:
    origin = f"was built from the lock {found[7:19]}" if found else "was not built by envlock"
    message = f"the image {origin}, and this lock is {lock_id[7:19]}"
    return error(
        "image-not-locked", "image", message, "run `envlock build`, or name this lock's image with --image"
    )


def check_image(report: ProbeReport, lock: Lock, lock_id: str) -> Outcome:
    step = report.step("image")
    if not step.ok:
        return of_step("image", "image", step)
    findings = [] if step.data["lock_id"] == lock_id else [not_the_locks(step.data["lock_id"], lock_id)]
    python = step.data["python"]
    if lock.python and not Dotted(".".join(python.split(".")[:2])).starts_with(lock.python.series):
        message = f"the image has Python {python}, and the lock has {lock.python}"
        findings.append(error("python-not-locked", "python", message, REBUILD))
    return outcome(
        "image", "image", f"built from the lock {lock_id[7:19]}, with Python {python}", findings, step.seconds
    )


def default_program(image: ImageSpec) -> str | None:
    """Return the program that the file tells the image to start. A flag is for the base's entrypoint."""
    words = image.entrypoint or image.cmd
    if not words or words[0].startswith("-"):
        return None
    return words[0]


def check_program(report: ProbeReport, image: ImageSpec) -> Outcome:
    """Judge whether the image's entrypoint, or else its command, is there to be started."""
    key = "entrypoint" if image.entrypoint else "cmd"
    program = default_program(image)
    step = report.step("program")
    if not step.ok:
        return of_step(key, "image", step)

    findings = []
    if not step.data["exists"] and not step.data["executable"]:
        message = f"image.{key} starts {program}, which the image does not have"
        findings.append(
            error("program-missing", "image", message, f"install or copy it, or change image.{key}")
        )
    elif not step.data["executable"]:
        message = f"image.{key} starts {program}, which is not an executable on the PATH of the image's user"
        # A base's own entrypoint may take the command as a script to read.
        judge = error if image.entrypoint else warning
        findings.append(judge("program-missing", "image", message, "give its path, and make it executable"))
    return outcome(key, "image", f"the image has {program}", findings, step.seconds)


def installed_packages(report: ProbeReport) -> dict[str, str]:
    """Return the version that an import would find, by name."""
    return {name: version for name, version, _ in reversed(report.step("image").data.get("packages", ()))}


def check_packages(report: ProbeReport, lock: Lock) -> Outcome:
    step = report.step("image")
    if not step.ok:
        return of_step("packages", "python", step)
    detail = f"{len(installed_packages(report))} installed, each at its locked version"
    return outcome("packages", "python", detail, _differences(step.data["packages"], lock))


def _differences(packages: list[list[str]], lock: Lock) -> Iterator[Finding]:
    compiled = {extension.name: extension.version for extension in lock.extensions.all}
    locked: Mapping[str, str | None] = {**{name: p.version for name, p in lock.packages.items()}, **compiled}
    first: dict[str, str] = {}
    for name, version, folder in packages:
        first.setdefault(name, folder)
        if name not in locked:
            yield error(
                "package-unlocked", layer_of(name), f"{name} {version} is installed and not locked", REBUILD
            )
        elif folder != first[name]:
            message = f"{name} in {first[name]} hides the one in {folder}"
            if folder.startswith(f"{labels.VENV}/"):
                yield error("package-swapped", layer_of(name), message, "take its folder out of PYTHONPATH")
        elif not _same_version(version, locked[name], any_local=name in compiled or _is_prebuilt(name, lock)):
            message = f"the image has {name} {version}, and the lock has {locked[name]}"
            yield error("package-swapped", layer_of(name), message, REBUILD)
    for name in sorted(locked.keys() - first.keys()):
        yield error("package-missing", layer_of(name), f"{name} is locked and not installed", REBUILD)


def _is_prebuilt(name: str, lock: Lock) -> bool:
    """Say whether a package is a prebuilt wheel with a label in its version.

    The metadata of such a wheel may lack the label in its name.
    """
    return name in lock.packages and lock.packages[name].index not in ("pypi", "pytorch")


def _same_version(found: str, locked: str | None, *, any_local: bool) -> bool:
    """Say whether an installed version is the locked one.

    An extension's build may add a local part to the version that its source states.
    """
    if locked is None or found == locked:
        return True
    return canonicalize_version(found.partition("+")[0] if any_local else found) == canonicalize_version(
        locked.partition("+")[0] if any_local else locked
    )


def check_files(report: ProbeReport, *, deep: bool, as_built: bool) -> Outcome:
    """Judge the installed files against their records.

    In the very image that `build` made, a difference is the wheel's own or a declared step's.
    """
    step = report.step("files")
    if not step.ok:
        return of_step("files", "python", step)
    findings = []
    for name, changed in sorted(step.data["changed"].items()):
        more = changed["count"] - len(changed["files"])
        files = ", ".join(changed["files"]) + (f" and {more} more" if more else "")
        message = f"{name} has files that differ from its RECORD: {files}"
        if as_built:
            fix = "if none of image.steps changes them, the wheel's RECORD is wrong"
            findings.append(warning("package-modified", layer_of(name), message, fix))
        else:
            findings.append(error("package-modified", layer_of(name), message, REBUILD))
    how = "hash" if deep else "size, and hash up to 1 MiB"
    detail = f"{step.data['intact']} unchanged since they were installed (by {how})"
    return outcome("files", "python", detail, findings, step.seconds)
