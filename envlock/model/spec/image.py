"""`[image]`."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from envlock.model.bases import Reference, Variant, parse_image
from envlock.model.codec import EMPTY, Key
from envlock.model.errors import InputError
from envlock.model.hardware import Platform, parse_platform
from envlock.model.spec import layers
from envlock.model.versions import Dotted, parse_cuda


def parse_distro(text: str) -> str:
    word = re.sub(r"[\s:_-]", "", text.lower())
    if not re.fullmatch(r"[a-z]+[0-9][0-9.]*", word):
        raise InputError(f"{text!r} is not a distro", 'use a name and version such as "ubuntu24.04"')
    return re.sub(r"^(ubuntu[0-9]{2})([0-9]{2})$", r"\1.\2", word)


def parse_apt_package(text: str) -> str:
    if not re.fullmatch(r"[a-z0-9][a-z0-9+.-]*[a-z0-9+](?:=[0-9][A-Za-z0-9.+:~-]*)?", text):
        raise InputError(f"{text!r} is not an apt package", 'use one name an item, such as "git"')
    return text


def parse_repository(text: str) -> str:
    reference = Reference.parse(text)
    if reference.tag or reference.digest:
        raise InputError(f"{text!r} names one image, not a repository", f'use "{reference.name}"')
    if "/" not in text:
        raise InputError(
            f"{text!r} names no registry", f'use a name such as "registry.example.com/ml/{text}"'
        )
    return text


class ImageSpec(NamedTuple):
    platform: Annotated[
        Platform | None, Key("linux/amd64, unless the GPUs come with an Arm CPU.", parse_platform)
    ] = None
    cuda: Annotated[Dotted | None, Key("The base's CUDA version, or the start of it.", parse_cuda)] = None
    variant: Annotated[Variant | None, Key("Defaults to the smallest that suffices.")] = None
    cudnn: Annotated[bool | None, Key("Whether the base ships a cuDNN of its own.")] = None
    distro: Annotated[str | None, Key('Such as "ubuntu24.04".', parse_distro)] = None
    base: Annotated[
        str | None, Key("Your own base, described by its image config and the keys above.", parse_image)
    ] = None
    apt: Annotated[tuple[str, ...], Key("Packages to install with apt.", parse_apt_package)] = ()
    system: Annotated[
        Literal["auto", "manual"], Key("auto: add what the packages need. manual: only report it.")
    ] = "auto"
    rdma: Annotated[
        bool | None, Key("The InfiniBand and RoCE libraries. Unset: on wherever NCCL is locked.")
    ] = None
    env: Annotated[Mapping[layers.Variable, layers.Value], Key("Environment variables.")] = EMPTY
    path: Annotated[tuple[str, ...], Key("Folders to put first on PATH.", layers.parse_image_path)] = ()
    labels: Annotated[Mapping[layers.Label, str], Key("Labels.", layers.parse_line)] = EMPTY
    copy: Annotated[tuple[layers.Copy, ...], Key("Files and folders to copy into the image.")] = ()
    steps: Annotated[
        tuple[str, ...], Key("Shell scripts, run as root after the copies.", layers.parse_script)
    ] = ()
    workdir: Annotated[str | None, Key("The working folder.", layers.parse_image_path)] = None
    user: Annotated[str | None, Key("Who the image runs as; 10001 by default.", layers.parse_user)] = None
    entrypoint: Annotated[tuple[str, ...], Key("The entrypoint, an argument an item.")] = ()
    cmd: Annotated[tuple[str, ...], Key("The default command, an argument an item.")] = ()
    repository: Annotated[
        str | None, Key("Where the team's images are pushed, and looked for first.", parse_repository)
    ] = None
