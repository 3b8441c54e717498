"""`record`: a complete rollback point."""

from contextlib import suppress
from typing import NamedTuple

from envlock.containers.engine import Engine
from envlock.history.promotion.gates import is_about
from envlock.history.promotion.statistics import MIN_REPEATS, step_times
from envlock.history.promotion.workload_gates import describe_times
from envlock.history.records import load_records
from envlock.history.saving import bare_point, points_of
from envlock.history.states import state_on_disk
from envlock.image.build.records import load_build
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, error, note, verdict_of, warning
from envlock.model.points import ImageRef, Kind, Lack, Point, lines_of, parse_point_name
from envlock.model.rendered import Layout
from envlock.model.validation import Workload
from envlock.project import File, LockedProject, Project
from envlock.project.judging import open_locked
from envlock.system.files import exclusive
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings
from envlock.workflows.history import PointSummary, summary_of
from envlock.workflows.lock_image import find_in_engine
from envlock.workflows.own_files import outdated
from envlock.workflows.render import rendered_files
from envlock.workflows.validate.run import run_workload

_LACKS: dict[Lack, tuple[str, str, str]] = {
    "packages": ("point-lacks-packages", "locked packages", "envlock solve"),
    "image": ("point-lacks-image", "image, so a rollback would have to build one", "envlock build"),
    "validation": (
        "point-lacks-validation",
        "validation on a GPU, so nothing shows that it works",
        "envlock validate",
    ),
}


class Recorded(NamedTuple):
    """`created` is false where the same point was already there."""

    point: PointSummary
    created: bool
    findings: tuple[Finding, ...]


def image_of(project: LockedProject) -> ImageRef | None:
    """Return what `build` made of this lock; failing that, what was last validated as its image."""
    if built := load_build(project.state_dir, project.lock_id):
        return built.reference
    records = load_records(project.state_dir, project.lock_id)
    sound = (each for each in reversed(records) if each.verdict == "works")
    last = next((each for each in sound if each.image_id or "@" in each.image), None)
    if last is None:
        return None

    image = ImageRef(tag=last.image, id=last.image_id, files=last.files)
    if digest := last.image.partition("@")[2]:
        return image._replace(pushed=last.image, digest=digest)
    return image


def keep_image(project: Project, image: ImageRef | None, settings: Settings) -> None:
    """Give a point's image a name of its own, so that no later build leaves it to be pruned."""
    if image and image.id:
        # The engine may be elsewhere, or may no longer have the image; a rollback then says so.
        with suppress(SurroundingsError):
            engine = Engine.find(settings)
            if info := find_in_engine(engine, image):
                engine.tag(info.id, f"{project.spec.name}:kept-{info.id[7:19]}")


def no_image(project: Project) -> Finding:
    message = f"no image is known to have been built from {project.document.name} as it now is"
    return error("promote-no-image", "image", message, "run `envlock build`, then `envlock validate`")


def measure(project: LockedProject, image: ImageRef, settings: Settings, progress: Progress) -> Workload:
    """Run the file's workload in the image, on this host's GPU."""
    spec = project.spec.promote
    if spec.repeats < MIN_REPEATS:
        message = f"the spread of a time needs at least {MIN_REPEATS} repeats, not {spec.repeats}"
        raise project.document.invalid(("promote", "repeats"), message, "use 5")
    return run_workload(
        project, image.id or image.tag, spec.workload, spec.repeats, settings=settings, progress=progress
    )


def full_point(project: LockedProject, name: str, kind: Kind, image: ImageRef | None) -> Point:
    """Return the file, its rendering, its image and that image's validations."""
    document = project.document
    rendered = {} if project.lock.stack_only else rendered_files(project, Layout())
    records = load_records(project.state_dir, project.lock_id)
    validations = tuple(record for record in records if image and is_about(record, image))
    present = {"rendering": rendered, "image": image, "validation": any(each.passed for each in validations)}
    point = bare_point(project.path, name, kind, state_on_disk(project.path, document.text, document))
    return point._replace(
        rendered={file: lines_of(text) for file, text in rendered.items()},
        image=image,
        validations=validations,
        lacks=tuple(lack for lack in point.lacks if not present.get(lack)),
    )


def _baseline(project: LockedProject, image: ImageRef, settings: Settings, progress: Progress) -> Workload:
    workload = measure(project, image, settings, progress)
    if verdict_of(workload.findings) != "works":
        raise Refusal(*workload.findings)
    return workload


def _findings(point: Point) -> list[Finding]:
    findings = []
    for lack in point.lacks:
        if lack in _LACKS:
            code, what, command = _LACKS[lack]
            fix = f"run `{command}`, then record {'another' if lack == 'packages' else 'it again'}"
            findings.append(warning(code, "image", f"{point.name} has no {what}", fix))
    for workload in point.workloads:
        times = step_times(workload.runs)
        message = f"on {workload.gpu}, a step takes {describe_times(times) if times else 'no known time'}"
        findings.append(note("point-baseline", "code", message)._replace(pool=workload.pool))
    return findings


def record(
    file: File = DEFAULT_FILE,
    *,
    name: str,
    baseline: bool = False,
    message: str | None = None,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Recorded:
    """Store the present state under `name`. With `baseline`, first measure the workload on this GPU."""
    parse_point_name(name)
    project = open_locked(file)
    points = points_of(file)
    image = image_of(project)
    if image and (problem := outdated(project, image)):
        raise Refusal(problem)

    point = full_point(project, name, "baseline" if baseline else "named", image)._replace(note=message)
    if baseline:
        if image is None:
            raise Refusal(no_image(project))
        points.check_name(point)
        point = point._replace(workloads=(_baseline(project, image, settings or load_settings(), progress),))

    with exclusive(project.path.resolve().parent):
        stored, created = points.add(point)
    keep_image(project, image, settings or load_settings())
    return Recorded(summary_of(stored, point.text), created, tuple(_findings(stored.point)))
