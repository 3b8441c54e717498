"""`init --ci`: write a pipeline that checks the lock on a pull request, and builds and pushes on a merge."""

import json
import os
import re
from collections.abc import Mapping
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Annotated, NamedTuple

from envlock.lockfile.disk import DEFAULT_FILE, raw_text
from envlock.model.bases import Reference
from envlock.model.codec import Key
from envlock.model.errors import InputError, suggest
from envlock.project import File, Project
from envlock.system.files import shipped, write_atomically

SERVICES = ("github", "gitlab")
_OF_GITLAB = ".gitlab-ci.yml"


class Pipeline(NamedTuple):
    file: str
    written: bool
    text: str
    to_do: Annotated[tuple[str, ...], Key("What is left to set up before it can run.")]


def init_ci(file: File = DEFAULT_FILE, *, service: str, dry_run: bool = False) -> Pipeline:
    """Write a pipeline for a lock file, at the root of its git repository. No file is ever replaced."""
    if service not in SERVICES:
        raise InputError(f"there is no pipeline for {service!r}", suggest(service, SERVICES))
    project = Project(file)
    if not project.spec.image.repository:
        fix = 'add repository = "registry.example.com/ml/NAME" under [image]'
        raise InputError("the pipeline needs a repository to push to", fix, file=str(project.path))

    root = _root_of(project)
    lock_file = (project.folder.resolve() / project.path.name).relative_to(root)
    name = _name_for(lock_file)
    target = _target_of(service, root, name)
    if not dry_run and (target.exists() or target.is_symlink()):
        fix = "see the new text with --dry-run, or remove the file"
        raise InputError("it exists already, and was left alone", fix, file=str(target))

    registry = Reference.parse(project.spec.image.repository).registry or ""
    values = {
        "name": name,
        "lock_file": lock_file.as_posix(),
        "registry": registry,
        "is_githubs": registry.startswith("ghcr."),
        "is_arm": _is_arm(project),
        "source": _installed_from(),
    }
    text = _render(service, values)
    if not dry_run:
        write_atomically(target, text)

    to_do = []
    if not values["source"]:
        to_do.append(
            "set the variable ENVLOCK_SOURCE to what pip installs envlock from, such as git+URL@COMMIT"
        )
    if service == "gitlab":
        to_do.append(
            "unless the registry is GitLab's own, set the variables REGISTRY_USER and REGISTRY_PASSWORD"
        )
    elif not values["is_githubs"]:
        to_do.append("set the secrets REGISTRY_USER and REGISTRY_PASSWORD")
    if service == "gitlab" and target.name != _OF_GITLAB:
        to_do.append(f"add `- local: {target.relative_to(root)}` under `include:` in {_OF_GITLAB}")
    return Pipeline(os.path.relpath(target), not dry_run, text, tuple(to_do))


def _root_of(project: Project) -> Path:
    folder = project.folder.resolve()
    return next((each for each in (folder, *folder.parents) if (each / ".git").exists()), folder)


def _name_for(lock_file: Path) -> str:
    """Return `envlock`, or `envlock-ml-dev` for ml/dev.lock.toml, so that each file can have a pipeline."""
    parts = ["envlock", *lock_file.parent.parts]
    if lock_file.name != DEFAULT_FILE:
        parts.append(lock_file.stem.removesuffix(".lock"))
    return re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower())


def _target_of(service: str, root: Path, name: str) -> Path:
    if service == "github":
        return root / ".github" / "workflows" / f"{name}.yml"

    # GitLab reads one file. If the team has its own, that one includes the new one.
    main = root / _OF_GITLAB
    if main.exists() and f"\n{name}-check:" not in (raw_text(main) or ""):
        return root / ".gitlab" / f"{name}.yml"
    return main


def _is_arm(project: Project) -> bool:
    lock = project.document.lock
    platform = lock.platform if lock else project.spec.image.platform
    return platform == "linux/arm64"


def _installed_from() -> str:
    """Return this envlock's git URL and commit for pip, if it was installed from a server. Else nothing."""
    try:
        origin = json.loads(distribution("envlock").read_text("direct_url.json") or "{}")
        source = f"{origin['vcs_info']['vcs']}+{origin['url']}@{origin['vcs_info']['commit_id']}"
    except (PackageNotFoundError, KeyError):
        return ""
    # A runner has no key for SSH, and the text goes into the pipeline as it is.
    return source if re.fullmatch(r"git\+https://[\w.:/~-]+@[0-9a-f]+", source) else ""


def _render(service: str, values: Mapping[str, object]) -> str:
    # Jinja is slow to load, and a plain `init` does not need it.
    import jinja2  # noqa: PLC0415

    # GitHub's own expressions stand in double braces.
    environment = jinja2.Environment(
        variable_start_string="<<",
        variable_end_string=">>",
        trim_blocks=True,
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    template = (shipped("templates") / "ci" / f"{service}.yml.j2").read_text()
    return environment.from_string(template).render(values)
