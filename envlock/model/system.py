"""What `solve` adds to an image so that its packages work."""

from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.codec import EMPTY, Key
from envlock.model.packages import matching
from envlock.model.paths import parse_relative_path
from envlock.model.spec.layers import Variable, parse_line

Soname = Annotated[str, matching(r"[\w+.-]+", "the name of a library")]


class Addition(NamedTuple):
    for_: Annotated[tuple[str, ...], Key("The packages, or the keys of the file, that need it.", parse_line)]
    kind: Literal["apt", "wheel"] = "apt"


class Runtime(NamedTuple):
    compiler: Annotated[bool, Key("The image has a C compiler and Python's headers.")] = False
    nvcc: Annotated[Literal["wheels", "toolkit"] | None, Key("Where the image's nvcc comes from.")] = None
    env: Annotated[Mapping[Variable, str], Key("Variables that the packages need.", parse_line)] = EMPTY
    writable: Annotated[
        tuple[str, ...], Key("Folders among the packages that any user may write in.", parse_relative_path)
    ] = ()
    libraries: Annotated[
        Mapping[Soname, tuple[str, ...]], Key("The system's libraries that must load, and for whom.")
    ] = EMPTY
    lacking: Annotated[
        tuple[str, ...], Key("What the packages need, and `solve` did not add to the image.", parse_line)
    ] = ()
    cuda_headers: Annotated[bool, Key("CUDA_HOME holds the headers that AOTInductor compiles with.")] = False
