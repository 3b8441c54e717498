"""The team's own layers: the text that may go into a Dockerfile, and the text that may not."""

import re
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.model.errors import InputError
from envlock.model.paths import parse_relative_path

_JUDGED = {
    "PATH": "list the folders in image.path",
    "TORCH_CUDA_ARCH_LIST": "set build.arch_list",
    "CUDA_VERSION": "set image.cuda",
    "NVIDIA_REQUIRE_": "choose a base whose gate admits the pools",
}


def parse_line(text: str) -> str:
    if len(text) > 8192 or not text.isprintable():
        raise InputError(
            f"{text[:80]!r} is not one line of text", "remove line breaks and control characters"
        )
    return text


def parse_script(text: str) -> str:
    if not text or len(text) > 8192 or "\0" in text:
        raise InputError(
            "a step is a shell script of 1 to 8192 characters", "copy a longer one in, and run it"
        )
    return text.replace("\r\n", "\n")


def parse_variable(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]{0,255}", text):
        raise InputError(f"{text!r} is not a variable's name", "use letters, digits and _")
    if fix := _JUDGED.get(re.sub(r"(?<=^NVIDIA_REQUIRE_).*", "", text)):
        raise InputError(f"{text} follows from the lock, and cannot be set here", fix)
    return text


def parse_label(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,255}", text):
        raise InputError(f"{text!r} is not a label's name", 'use a name such as "com.example.team"')
    if text.lower().startswith(("envlock.", "org.opencontainers.image.base.")):
        raise InputError(f"envlock writes the label {text} itself", "use a name of your own")
    return text


def parse_user(text: str) -> str:
    if not re.fullmatch(r"\w[\w.-]{0,31}(?::\w[\w.-]{0,31})?", text, re.ASCII):
        raise InputError(f"{text!r} is not a user", 'use a form such as "1000", "1000:1000" or "root"')
    return text


def parse_image_path(text: str) -> str:
    if not re.fullmatch(r"/[\w .,+@=/-]{0,1024}", text) or ".." in text.split("/"):
        raise InputError(f"{text!r} is not a plain absolute path", 'use a path such as "/app"')
    return text


Value = Annotated[str, Key("A variable's value.", parse_line, keeps_spaces=True)]
Variable = Annotated[str, Key("A variable's name.", parse_variable)]
Label = Annotated[str, Key("A label's name.", parse_label)]


class Copy(NamedTuple):
    from_: Annotated[str, Key("A file or folder, from the lock file's folder.", parse_relative_path)]
    to: Annotated[
        str, Key("Its path in the image. A file goes into a path that ends in /.", parse_image_path)
    ]
