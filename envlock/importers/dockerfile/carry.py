"""Carrying a Dockerfile's ENV, LABEL, COPY, WORKDIR, USER, ENTRYPOINT and CMD over to [image]."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from envlock.importers.dockerfile.syntax import Instruction
from envlock.importers.reading import Scope
from envlock.importers.shell.words import raw_words, value_of
from envlock.model.errors import InputError
from envlock.model.spec import layers

_NOT_CARRIED = {
    r"DEBIAN_FRONTEND|(?:PIP|UV|POETRY|CONDA|MAMBA|PYENV)_\w+|FORCE_CUDA|MAX_JOBS": "it was for the build",
    r"(?:LD_LIBRARY_)?PATH|VIRTUAL_ENV|CUDA_\w*(?:HOME|PATH|VERSION)|NVIDIA_REQUIRE_\w+": "envlock sets it",
    r"(?i:\w*(?:TOKEN|PASSWORD|SECRET|API_KEY|_PROXY))": "it may be a secret, which no image should hold",
}


def json_words(text: str) -> list[str]:
    with suppress(ValueError):
        if re.match(r'\s*\[\s*"', text):
            return [str(word) for word in json.loads(text)]
    return []


def carry_variable(stage: Scope, name: str, value: str, origin: str) -> None:
    why = next((why for pattern, why in _NOT_CARRIED.items() if re.fullmatch(pattern, name)), None)
    if why:
        stage.reading.leave_out(f"ENV {name}", origin, why)
    elif name != "TORCH_CUDA_ARCH_LIST" and _passes(
        stage, f"ENV {name}", origin, layers.parse_variable, name
    ):
        # What the old base had in a variable is not known, and leaves an empty item behind.
        known = re.sub(r":?\$\{?\w+\}?:?|^:|:$", "", value) if name.endswith("PATH") else value
        if _passes(stage, f"ENV {name}", origin, layers.parse_line, known):
            stage.reading.carried.env[name] = known, origin


def carry(stage: Scope, step: Instruction, origin: str) -> None:
    """Take an instruction that installs nothing."""
    carried = stage.reading.carried
    text = step.text.strip()
    if step.keyword == "LABEL":
        for word in raw_words(text):
            name, _, value = (value_of(part, stage.variables) for part in word.partition("="))
            if _passes(stage, f"LABEL {name}", origin, layers.parse_label, name) and value.isprintable():
                carried.labels[name] = value, origin
    elif step.keyword == "WORKDIR":
        if _passes(stage, f"WORKDIR {text}", origin, layers.parse_image_path, stage.folder):
            carried.keys["workdir"] = stage.folder, origin
    elif step.keyword == "USER":
        user = value_of(text, stage.variables)
        if _passes(stage, f"USER {text}", origin, layers.parse_user, user):
            carried.keys["user"] = user, origin
    elif step.keyword in ("ENTRYPOINT", "CMD"):
        is_empty = re.fullmatch(r"\[\s*\]", text)
        carried.keys[step.keyword.lower()] = (
            [] if is_empty else json_words(text) or ["/bin/sh", "-c", text],
            origin,
        )
    else:
        stage.reading.leave_out(f"{step.keyword} {text}", origin, "a block of build.template can add it")


def carry_copy(stage: Scope, context: Path, sources: Sequence[str], target: str, origin: str) -> None:
    """Note a COPY of the team's own files, for `image.copy`.

    `target` ends in a slash if it is a folder.
    """
    for source in sources:
        pattern = source.strip("/") or "."
        found = sorted(context.glob(pattern)) if re.search(r"[*?\[]", pattern) else [context / pattern]
        if "://" in source or not (found and all(path.exists() for path in found)):
            stage.reading.leave_out(f"COPY {source}", origin, "it is not among the files that are in reach")
        elif _passes(stage, f"COPY {source}", origin, layers.parse_image_path, target):
            stage.reading.carried.copies += [(str(path), target, origin) for path in found]


def _passes(stage: Scope, what: str, origin: str, parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except InputError as problem:
        stage.reading.leave_out(what, origin, problem.message)
        return False
    return True
