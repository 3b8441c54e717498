"""Carry a Dockerfile's ENV, LABEL, COPY, WORKDIR, USER, ENTRYPOINT and CMD over to [image]."""

import json
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from envlock.importers.dockerfile.start_command import in_new_image
from envlock.importers.dockerfile.syntax import Instruction
from envlock.importers.programs.call import ARCH_LIST
from envlock.importers.reading import Scope
from envlock.importers.shell.expansion import value_of
from envlock.importers.shell.words import raw_words
from envlock.model.errors import InputError
from envlock.model.secrets import holds_secret, is_secret_name, may_be_secret
from envlock.model.spec import layers
from envlock.system.selection.credentials import is_credential_name, is_private_key
from envlock.system.selection.dockerignore import read_dockerignore
from envlock.system.selection.rule import is_dockerignored, is_litter_name
from envlock.system.selection.walk import Entry

_NOT_CARRIED = {
    r"DEBIAN_FRONTEND|(?:PIP|UV|POETRY|CONDA|MAMBA|PYENV)_\w+|FORCE_CUDA|MAX_JOBS": "it was for the build",
    r"(?:LD_LIBRARY_)?PATH|VIRTUAL_ENV|CUDA_\w*(?:HOME|PATH|VERSION)|NVIDIA_REQUIRE_\w+": "envlock sets it",
    r"(?i:\w*_PROXY)": "a proxy belongs to a site, and not to an image",
}
_MAY_BE_SECRET = "it may be a secret, which no image should hold; pass it when the container starts"
_FROM_AN_ARGUMENT = "its value came from --build-arg or may be a secret; if it is no secret, add it yourself"


def json_words(text: str) -> list[str]:
    with suppress(ValueError):
        if re.match(r'\s*\[\s*"', text):
            return [str(word) for word in json.loads(text)]
    return []


def uses_private(stage: Scope, text: str) -> bool:
    """Return whether a text, before it is expanded, uses a build argument that was given or a secret."""
    return not stage.private.isdisjoint(re.findall(r"\$\{?(\w+)", text))


def carry_variable(stage: Scope, name: str, value: str, origin: str) -> None:
    """Take one variable of an ENV."""
    what = f"ENV {name}"
    stage.reading.carried.env.pop(name, None)
    if name == ARCH_LIST:
        return

    why = next((why for pattern, why in _NOT_CARRIED.items() if re.fullmatch(pattern, name)), None)
    if not why and name in stage.private:
        why = _MAY_BE_SECRET if is_secret_name(name) else _FROM_AN_ARGUMENT
    if why:
        stage.reading.leave_out(what, origin, why)
        return

    # What the old base had in a variable is not known, and would leave an empty item behind.
    if name.endswith("PATH"):
        value = re.sub(r":?\$\{?\w+\}?:?|^:|:$", "", value)
    has_good_name = _passes(stage, what, origin, layers.parse_variable, name)
    if has_good_name and _passes(stage, what, origin, layers.parse_line, value):
        stage.reading.carried.env[name] = value, origin


def carry(stage: Scope, step: Instruction, origin: str) -> None:
    """Take an instruction that installs nothing, or name it as not carried over."""
    carried = stage.reading.carried
    text = step.text.strip()
    if step.keyword == "LABEL":
        for word in raw_words(text):
            _carry_label(stage, word, origin)
    elif step.keyword == "MAINTAINER":
        _carry_label(stage, f"maintainer={shlex.quote(text)}", origin)
    elif step.keyword == "WORKDIR":
        if _passes(stage, f"WORKDIR {text}", origin, layers.parse_image_path, stage.folder):
            carried.keys["workdir"] = stage.folder, origin
    elif step.keyword == "USER":
        user = value_of(text, stage.variables)
        if _passes(stage, f"USER {text}", origin, layers.parse_user, user):
            carried.keys["user"] = user, origin
    elif step.keyword in ("ENTRYPOINT", "CMD"):
        _carry_command(stage, step.keyword, text, origin)
    elif step.keyword == "SHELL":
        stage.reading.leave_out("SHELL", origin, "the installs that ran in it need none")
    else:
        what = step.keyword if holds_secret(text) else f"{step.keyword} {text}"
        stage.reading.leave_out(what, origin, "a block of build.template can add it")


def _carry_label(stage: Scope, word: str, origin: str) -> None:
    name, _, value = (value_of(part, stage.variables) for part in word.partition("="))
    what = f"LABEL {word.partition('=')[0]}"
    if uses_private(stage, word) or may_be_secret(name, value):
        stage.reading.leave_out(what, origin, _FROM_AN_ARGUMENT)
        return

    has_good_name = _passes(stage, what, origin, layers.parse_label, name)
    if has_good_name and _passes(stage, what, origin, layers.parse_line, value):
        stage.reading.carried.labels[name] = value, origin


def _carry_command(stage: Scope, keyword: str, text: str, origin: str) -> None:
    key = keyword.lower()
    keys = stage.reading.carried.keys
    keys.pop(key, None)

    words = json_words(text)
    if not words and not re.fullmatch(r"\[\s*\]", text):
        words = ["/bin/sh", "-c", text]
    command = in_new_image(words)

    if holds_secret(" ".join(words)):
        stage.reading.leave_out(keyword, origin, _MAY_BE_SECRET)
    elif command is None:
        why = f"it needs a tool that the new image lacks; put the program itself in image.{key}"
        stage.reading.leave_out(f"{keyword} {text}", origin, why)
    elif command == words:
        keys[key] = command, origin
    else:
        keys[key] = command, f"{origin}, changed to use the image's own Python"


def carry_copy(stage: Scope, context: Path, sources: Sequence[str], target: str, origin: str) -> None:
    """Note a COPY of the team's own files, for `image.copy`.

    `target` ends in a slash if it is a folder.
    """
    for source in sources:
        pattern = source.strip("/") or "."
        found = [context / pattern]
        if re.search(r"[*?\[]", pattern):
            found = _matches(stage, context, pattern, origin)

        if "://" in source or not (found and all(path.exists() for path in found)):
            stage.reading.leave_out(f"COPY {source}", origin, "it is not among the files that are in reach")
        elif _passes(stage, f"COPY {source}", origin, layers.parse_image_path, target):
            stage.reading.carried.copies += [(str(path), target, origin) for path in found]


def _matches(stage: Scope, context: Path, pattern: str, origin: str) -> list[Path]:
    """Return the paths that a wildcard stands for, less those that no folder would bring into an image.

    Each becomes a `from` of its own, and a path that is named so goes in whatever it is.
    """
    ignore_file = read_dockerignore(context)
    found = []
    for path in sorted(context.glob(pattern)):
        name = path.relative_to(context).as_posix()
        if is_litter_name(path.name) or is_dockerignored(
            Entry(name, path, path.is_dir(), None), [ignore_file]
        ):
            continue
        if is_credential_name(name) or (path.is_file() and is_private_key(path)):
            stage.reading.leave_out(f"COPY {name}", origin, _MAY_BE_SECRET)
        else:
            found.append(path)
    return found


def _passes(stage: Scope, what: str, origin: str, parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except InputError as problem:
        stage.reading.leave_out(what, origin, problem.message)
        return False
    return True
