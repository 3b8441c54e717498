"""Read the values of `--upgrade`: what may move, and to which version."""

import re
from collections.abc import Collection
from difflib import get_close_matches

from envlock.locking.options import SolveOptions
from envlock.model.errors import InputError
from envlock.model.packages import admits, canonical_name
from envlock.model.requirement import parse_requirement, requirement_name
from envlock.model.spec.python import parse_torch_version
from envlock.model.versions import Dotted, parse_python
from envlock.project import Project
from envlock.project.stated import read_all_stated

ELEMENTS = ("all", "gpu", "driver", "image", "torch", "python", "arch", "uv", "apt")


def read_upgrades(options: SolveOptions, project: Project) -> SolveOptions:
    """Return the options with only canonical names in `upgrade`.

    Each `NAME==VERSION` frees the name, and holds it to that version for this solve.
    """
    known = _upgradable(project)
    names = set()
    for text in sorted(options.upgrade):
        if text.partition(":")[0] == "apt":
            _check_apt_upgrade(text, options)
            names.add(text)
            continue

        written, has_version, version = text.partition("==")
        name = canonical_name(written.strip())
        if name not in known:
            raise _unknown_name(text, name, known)
        names.add(name)

        if has_version:
            options = _held_to(name, version.strip(), options, project)
    return options.freeing(*names)


def _check_apt_upgrade(text: str, options: SolveOptions) -> None:
    if not re.fullmatch(r"apt(:[a-z0-9][a-z0-9+.-]+)?", text):
        fix = "write it as in apt:libssl3; to hold a package to a version, put NAME=VERSION in image.apt"
        raise InputError(f"{text!r} does not name an apt package", fix)
    if options.stack_only or options.no_registry:
        message = f"`--upgrade {text}` has to ask the distro's archive"
        raise InputError(message, "leave out --no-registry and --stack-only")


def _upgradable(project: Project) -> set[str]:
    names = {*ELEMENTS, *map(requirement_name, read_all_stated(project).packages)}
    if lock := project.document.lock:
        names.update(lock.packages)
        names.update(source.name for source in lock.extensions.sources)
    return names


def _unknown_name(text: str, name: str, known: Collection[str]) -> InputError:
    fix = (
        "name a locked package, torch, python, image, apt or all; to move to one version, write NAME==VERSION"
    )
    if not any(sign in name for sign in "<>=~") and (near := get_close_matches(name, known, n=1)):
        fix = f'did you mean "{near[0]}"?'
    return InputError(f"{text!r} cannot be upgraded", fix)


def _held_to(name: str, version: str, options: SolveOptions, project: Project) -> SolveOptions:
    """Return the options with one element or package held to a version."""
    if not version[:1].isdigit():
        raise InputError(f"{version!r} is not a version of {name}", f"write it as in {name}==1.2.3")
    if name == "python":
        return options._replace(python=_python_version(version, project))

    if name == "torch":
        constraint = _torch_constraint(version, project)
    elif name in ELEMENTS:
        raise InputError(f"{name} cannot be moved to one version", f"use `--upgrade {name}` alone")
    elif options.stack_only:
        raise InputError(f"--stack-only locks no packages, so it cannot move {name}", "leave the flag out")
    else:
        constraint = parse_requirement(f"{name}=={version}")
    return options._replace(constraints=(*options.constraints, constraint))


def _python_version(version: str, project: Project) -> Dotted:
    python = parse_python(version)
    stated = project.spec.python.version
    if stated and stated != python:
        message = f'Python cannot move to {python}, because python.version is "{stated}"'
        raise InputError(message, f"edit that key in {project.document.name}")
    return python


def _torch_constraint(version: str, project: Project) -> str:
    """Return the constraint for a torch version such as 2.9, 2.9.1 or 2.9.1+cu128, if the file allows it."""
    wish = project.spec.torch
    if not wish:
        raise InputError("torch cannot be upgraded, because the file says torch = false", "remove that line")

    specifier = parse_torch_version(version)
    release, _, suffix = specifier.removeprefix("==").partition("+")
    fix = f"edit [torch] in {project.document.name}"
    if suffix and wish.suffix not in (None, suffix):
        raise InputError(f"torch cannot move to {version}, because the file asks for {wish.suffix}", fix)
    if "*" not in release and not admits(wish.version, release):
        raise InputError(f'torch cannot move to {version}, because torch.version is "{wish.version}"', fix)
    if "*" in release and suffix:
        raise InputError(f"{version!r} names no single build of torch", "write it as in torch==2.9.1+cu128")
    return f"torch{specifier}"
