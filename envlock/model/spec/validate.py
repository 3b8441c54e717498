"""`[validate]`."""

import re
from collections.abc import Mapping
from typing import Annotated, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.paths import parse_relative_path


def parse_command(text: str) -> str:
    if not text or "\0" in text or len(text) > 10_000:
        raise InputError("this is not a shell command", "write one of up to 10,000 characters, or remove it")
    return text


def parse_module(text: str) -> str:
    if not re.fullmatch(r"\w+(?:\.\w+)*", text):
        raise InputError(f"{text!r} is not the name of a module", 'write it as it is imported, such as "cv2"')
    return text


class Seconds(float):
    """A time limit, written as 90, "90s", "10m" or "1h"."""

    @classmethod
    def parse(cls, text: str) -> "Seconds":
        unit = {"s": 1, "m": 60, "h": 3600}.get(text[-1:].lower())
        try:
            seconds = float(text[:-1]) * unit if unit else float(text)
        except ValueError:
            seconds = 0
        if not 0 < seconds <= 7 * 86400:
            raise InputError(f"{text!r} is not a time limit", 'write seconds, or a form such as "10m"')
        return cls(seconds)


class ValidateSpec(NamedTuple):
    smoke: Annotated[
        tuple[str, ...], Key("Shell commands that must succeed in the image, on the GPU.", parse_command)
    ] = ()
    imports: Annotated[
        Mapping[str, tuple[str, ...]],
        Key("The modules to import for a package; an empty list skips it.", parse_module),
    ] = EMPTY
    code: Annotated[
        tuple[str, ...],
        Key(
            "The files and folders whose import lines are tried. "
            "Unset: the project and copied code, less tests, docs and examples.",
            parse_relative_path,
        ),
    ] = ()
    timeout: Annotated[Seconds, Key("How long one built-in check may take.")] = Seconds(120)
    smoke_timeout: Annotated[Seconds, Key("How long one smoke command or capability may take.")] = Seconds(
        600
    )
