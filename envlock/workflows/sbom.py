"""`sbom`: what the image holds, as CycloneDX."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envlock.image.base.contents import OsPackage
from envlock.image.base.fetch import contents_of
from envlock.image.sbom import cyclonedx
from envlock.lockfile.disk import DEFAULT_FILE
from envlock.model.errors import Refusal, SurroundingsError
from envlock.model.findings import Finding, warning
from envlock.model.lock import Lock
from envlock.project import File
from envlock.project.judging import open_locked
from envlock.system.files import write_output
from envlock.system.progress import Progress, silent
from envlock.system.settings import Settings, load_settings


class Sbom(NamedTuple):
    """`document` is the CycloneDX document, and `path` the file that it was written to, if any."""

    findings: tuple[Finding, ...]
    path: str | None
    document: Mapping[str, Any]

    @property
    def text(self) -> str:
        return json.dumps(self.document, indent=2) + "\n"


def sbom(
    file: File = DEFAULT_FILE,
    *,
    out: File | None = None,
    no_registry: bool = False,
    settings: Settings | None = None,
    progress: Progress = silent,
) -> Sbom:
    """List the base and its packages, and the apt packages, Python, wheels and extensions of the lock."""
    project = open_locked(file)
    lock = project.full_lock
    in_base: tuple[OsPackage, ...] = ()
    findings = []
    try:
        in_base = _base_packages(lock, no_registry, settings or load_settings(), progress)
    except (SurroundingsError, Refusal) as problem:
        message = f"the base's own packages are not listed: {problem.message}"
        findings.append(warning("sbom-incomplete", "image", message, problem.fix))

    if lock.build.pending:
        message = "apt packages or a Python that the lock does not pin yet are not listed in full"
        findings.append(warning("sbom-incomplete", "image", message, "run this again after `envlock build`"))
    document = cyclonedx(project.spec.name, project.lock_id, lock, in_base)
    result = Sbom(tuple(findings), None if out is None else str(out), document)
    if out is not None:
        write_output(Path(out), result.text)
    return result


def _base_packages(
    lock: Lock, no_registry: bool, settings: Settings, progress: Progress
) -> tuple[OsPackage, ...]:
    if packages := contents_of(
        lock.base_facts, lock.platform, settings, progress, no_registry=no_registry
    ).packages:
        return packages
    raise SurroundingsError("it has no dpkg database", "scan the built image with a tool that reads its kind")
