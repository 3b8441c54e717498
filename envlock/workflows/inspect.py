"""`inspect`: the GPU code in a file, a wheel, an environment or an image, and whether given GPUs run it."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

from envlock.binaries.contents import Binary, BinaryRun
from envlock.binaries.coverage import coverage_of
from envlock.binaries.host_code import printable
from envlock.binaries.scan import scan_file, scan_folder, scan_tar, scan_wheel
from envlock.catalog.tables import Catalog
from envlock.containers.engine import Engine
from envlock.model.bases import parse_image
from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Verdict, gap, in_order, verdict_of
from envlock.model.hardware import DEFAULT_PLATFORM, Host, Platform
from envlock.model.secrets import redact
from envlock.model.stack import Stack
from envlock.model.versions import Dotted
from envlock.packages.index.client import Indexes
from envlock.packages.index.releases import newest_wheel
from envlock.project import Project
from envlock.project.judging import check_fresh, why_stale
from envlock.rules.forward import working_driver
from envlock.rules.hardware import check_driver_range, check_gpu
from envlock.rules.names.gpus import find_gpu
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings

Subject = Literal["file", "folder", "wheel", "package", "image"]
_FILE_NAME = r"(?i).*\.(?:so[.0-9]*|a|o|out|bin|cubin|fatbin|ptx|whl|zip|tar|tgz|gz|bz2|xz)"


class Contents(NamedTuple):
    """What was found, when there is no GPU or driver to judge it on."""

    subject: Annotated[str, Key("What was read; for a requirement, the wheel that it led to.")]
    kind: Subject
    binaries: tuple[Binary, ...]
    findings: tuple[Finding, ...]


class Inspection(NamedTuple):
    verdict: Verdict
    subject: Annotated[str, Key("What was read; for a requirement, the wheel that it led to.")]
    kind: Subject
    binaries: tuple[Binary, ...]
    runs: tuple[BinaryRun, ...]
    findings: tuple[Finding, ...]
    not_checked: tuple[str, ...]


def inspect(
    subject: str | Path,
    *,
    gpus: Sequence[str] = (),
    driver: Dotted | None = None,
    file: str | Path | None = None,
    kind: Literal["package", "image"] | None = None,
    python: Dotted | None = None,
    platform: Platform = DEFAULT_PLATFORM,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Contents | Inspection:
    """Read a path, a wheel's URL, a requirement or an image. Judge it on `gpus`, or on the pools of `file`.

    `python` and `platform` choose among a requirement's wheels.
    """
    judged_on = _hosts(gpus, driver, file)
    name = str(subject)
    what = kind or _kind_of(subject)
    if what == "file":
        name, binaries = printable(str(Path(name))), scan_file(name, progress)
    elif what == "folder":
        binaries = scan_folder(name, progress)
    elif what == "image":
        binaries = scan_image(name, settings or load_settings(), progress=progress)
    else:
        indexes = Indexes(settings or load_settings())
        location = name
        if what == "package":
            name, location = newest_wheel(name, indexes, python, platform)[:2]
        binaries = scan_wheel(location, indexes.http, progress)

    unread = tuple(filter(None, (binary.finding for binary in binaries)))
    contents = Contents(subject=redact(name), kind=what, binaries=binaries, findings=unread)
    return _judge(contents, *judged_on) if judged_on else contents


def scan_image(
    image: str, settings: Settings, *, under: tuple[str, ...] = (), progress: Progress = silent
) -> tuple[Binary, ...]:
    """Read the binaries in an image that the engine has.

    Nothing in it is run. `under` limits the scan to folders in it.
    """
    image = parse_image(image)
    engine = Engine.find(settings)
    engine.require(image, f"check the name, or get it with `{engine.kind} pull {image}`")
    with engine.export(image) as stream:
        return scan_tar(stream, image, under=under, progress=progress)


def _kind_of(subject: str | Path) -> Subject:
    """Return what kind of thing a subject of `inspect` is.

    What exists on disk comes first. A requirement holds no colon or slash, and an image needs a colon.
    """
    text = str(subject)
    if text and os.path.lexists(text):
        return "folder" if Path(text).is_dir() else "file"
    if isinstance(subject, str) and not text.startswith((".", "/", "~")):
        if text.startswith(("http://", "https://", "file://")):
            return "wheel"
        if ":" in text:
            return "image"
        if text and "/" not in text and not re.fullmatch(_FILE_NAME, text):
            return "package"
    raise InputError("no such file or folder", "for an image, add its tag or pass --as image", file=text)


def _hosts(
    gpus: Sequence[str], driver: Dotted | None, file: str | Path | None
) -> tuple[tuple[Host, ...], Facts] | None:
    if not (gpus or driver or file):
        return None
    if file is None:
        facts = Catalog.load(Path(".envlock"))
        return tuple(Host(find_gpu(name, facts), driver) for name in gpus) or (Host(None, driver),), facts
    if gpus or driver:
        raise InputError("the file's pools name their own GPUs and drivers", "give -f, or --gpu and --driver")

    project = Project(file)
    if why_stale(project):
        return project.hosts, project.facts
    stack = check_fresh(project).stack
    facts = project.facts
    return tuple(host._replace(driver=working_driver(stack, host, facts)) for host in project.hosts), facts


def _judge(contents: Contents, hosts: tuple[Host, ...], facts: Facts) -> Inspection:
    subject, kind, binaries, _ = contents
    runs, found = coverage_of(binaries, hosts, facts)
    findings = list(found)
    is_arm = any(binary.machine == "aarch64" for binary in binaries)
    for host in hosts:
        # Bare GPU code suits any CPU.
        own = host.gpu.platform if host.gpu and not any(binary.machine for binary in binaries) else None
        stack = Stack(platform=own or ("linux/arm64" if is_arm else DEFAULT_PLATFORM))
        problems = (*check_gpu(stack, host, facts), *check_driver_range(stack, host, facts))
        findings += [finding._replace(pool=host.pool) for finding in problems]

    if not any(binary.groups for binary in binaries):
        message = f"{subject} holds no GPU kernel, so there is nothing to judge"
        fix = "if it should, check that it was built with CUDA; code that is compiled at run time is not seen"
        findings.append(gap("no-gpu-code", "code", message, fix))

    given = {"gpu": all(host.gpu for host in hosts), "driver": all(host.driver for host in hosts)}
    left_out = tuple(name for name, there in given.items() if not there)
    return Inspection(
        verdict=verdict_of(findings),
        subject=subject,
        kind=kind,
        binaries=binaries,
        runs=runs,
        findings=in_order(findings),
        not_checked=left_out,
    )
