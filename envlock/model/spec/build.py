"""`[build]`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.archs import Arch
from envlock.model.bases import parse_image
from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.extensions import parse_extension
from envlock.model.paths import parse_relative_path
from envlock.model.requirement import parse_requirement
from envlock.model.spec.layers import Variable, parse_line


def parse_arch_list(text: str) -> str:
    """Return the list in torch's own spelling.

    Names such as Ampere stay: what they mean depends on the release.
    """
    pieces = []
    for piece in filter(None, re.split(r"[;,\s]+", re.sub(r"\s*\+\s*", "+", text))):
        ptx = "+PTX" if piece.upper().endswith("+PTX") else ""
        word = piece[: len(piece) - len(ptx)]
        if arch := Arch.match(word):
            pieces.append(f"{arch}{ptx}")
        elif re.fullmatch(r"[A-Za-z]+(?:\+[A-Za-z]+)?", word):
            pieces.append(word.title() + ptx)
        else:
            raise InputError(f"{piece!r} is not an architecture", 'write a list such as "8.0;9.0+PTX"')

    if not pieces:
        raise InputError("the arch list is empty", "remove the key to have it follow the pools")
    return ";".join(pieces)


class BuildSpec(NamedTuple):
    extensions: Annotated[
        tuple[str, ...],
        Key("Compiled against the locked torch: paths, sdists, requirements or git URLs.", parse_extension),
    ] = ()
    arch_list: Annotated[
        tuple[str, ...], Key("TORCH_CUDA_ARCH_LIST, in place of arch_policy.", parse_arch_list)
    ] = ()
    arch_policy: Annotated[
        Literal["single", "fleet", "future"],
        Key("single: the fleet's one arch. fleet: each of its archs. future: the fleet plus PTX."),
    ] = "future"
    builder: Annotated[
        str | None, Key("Your own image with nvcc and a C++ compiler, to compile extensions in.", parse_image)
    ] = None
    requires: Annotated[
        tuple[str, ...], Key("Build requirements that the extensions do not declare.", parse_requirement)
    ] = ()
    env: Annotated[Mapping[Variable, str], Key("Variables set while extensions compile.", parse_line)] = EMPTY
    torch_compile: Annotated[
        bool | None,
        Key("A C compiler and Python's headers in the image. Unset: on wherever Triton is locked."),
    ] = None
    runtime_nvcc: Annotated[
        bool | None, Key("nvcc in the image. Unset: on where a package compiles kernels on first use.")
    ] = None
    template: Annotated[
        str | None, Key("A Jinja file that overrides blocks of the Dockerfile.", parse_relative_path)
    ] = None
