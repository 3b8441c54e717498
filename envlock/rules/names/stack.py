"""A stack, whole or partial, from the words that people use for its parts."""

import re
from collections.abc import Callable, Sequence
from typing import TypedDict, TypeVar, Unpack

from envlock.model.bases import Base
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.hardware import Host, Platform, implied_platform, parse_platform
from envlock.model.stack import Compat, Stack
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, parse_cuda, parse_driver, parse_python, parse_suffix
from envlock.rules.names.gpus import find_gpu
from envlock.rules.names.images import describe_image, image_of_cuda, torch_of_image
from envlock.rules.names.torch import find_build
from envlock.rules.packages.known import describe_package

T = TypeVar("T")
_TORCH = r"(?:torch)?(?:==)?v?([0-9]+(?:\.[0-9]+){0,2})(?:\.\*)?(\.?(?:dev|a|b|rc)[0-9]+)?(?:\+(.+))?"


class Parts(TypedDict, total=False):
    """`check`'s flags. `compat` defaults to "forward": whatever can run is judged to."""

    gpus: Sequence[str]
    driver: str | None
    image: str | None
    cuda: str | None
    torch: str | None
    suffix: str | None
    python: str | None
    platform: str | None
    toolkit: str | None
    gcc: str | None
    glibc: str | None
    arch_list: str | None
    builds_extension: bool
    packages: Sequence[str]
    compat: Compat


def stack_from(facts: Facts, **parts: Unpack[Parts]) -> Stack:
    """Build a stack from `check`'s flags.

    A part that is left out stays out.
    """
    if unknown := sorted(parts.keys() - Parts.__annotations__.keys()):
        raise TypeError(f"a stack has no part {unknown[0]!r}")
    driver = _read(parse_driver, parts.get("driver"))
    hosts = tuple(Host(find_gpu(name, facts), driver) for name in parts.get("gpus", ()))
    platform = _read(parse_platform, parts.get("platform")) or implied_platform(hosts)
    others = other_packages(parts.get("packages", ()))
    named = parts.get("torch") or next(
        (each for each in parts.get("packages", ()) if each not in others), None
    )
    torch = _torch(named, parts.get("suffix"), platform, facts)
    image = _read(str, parts.get("image"))
    if image and not (torch and torch.version) and (shipped := torch_of_image(image, platform, facts)):
        torch = shipped if torch is None or torch.suffix == shipped.suffix else torch

    return Stack(
        hosts=hosts or ((Host(driver=driver),) if driver else ()),
        platform=platform,
        base=_base(image, _read(parse_cuda, parts.get("cuda")), platform, facts),
        torch=torch,
        python=_read(parse_python, parts.get("python")),
        packages=tuple(describe_package(each, facts) for each in others),
        glibc=_read(Dotted, parts.get("glibc")),
        builds_extension=parts.get("builds_extension", False),
        toolkit=_read(lambda text: parse_cuda(text.lstrip("Vv")), parts.get("toolkit")),
        gcc=_read(lambda text: Dotted(re.sub(r"(?i)^g(?:cc|\+\+)[ -]?", "", text)), parts.get("gcc")),
        arch_list=parts.get("arch_list"),
        compat=parts.get("compat", "forward"),
        takes_newest=True,
        base_as_is=True,
    )


def other_packages(requirements: Sequence[str]) -> list[str]:
    """Return all but a pin of torch itself, which counts as `--torch`."""
    return [each for each in requirements if not re.match(r"(?i)\s*torch\s*==", each)]


def _read(parse: Callable[[str], T], text: str | None) -> T | None:
    return parse(text.strip()) if text else None


def _torch(text: str | None, suffix: str | None, platform: Platform, facts: Facts) -> TorchBuild | None:
    suffix = parse_suffix(suffix) if suffix else None
    if not text:
        return TorchBuild(None, suffix, platform) if suffix else None
    parts = re.fullmatch(_TORCH, "".join(text.lower().split()))
    if not parts:
        raise InputError(f"{text!r} is not a torch version", 'use a form such as "2.8.0" or "2.8.0+cu128"')

    version = Dotted(parts[1])
    prerelease = parts[2]
    local = parts[3]
    if prerelease:
        # A nightly or a vendor's build shares no facts with the release of that number.
        own = parse_suffix(local) if local and re.fullmatch(r"cu[0-9]{2,3}|cpu", local) else None
        return TorchBuild(version, own or suffix, platform)
    if local and suffix not in (None, parse_suffix(local)):
        raise InputError(f"--suffix {suffix} contradicts --torch {text}", "give the suffix once")
    return find_build(version, parse_suffix(local) if local else suffix, platform, facts)


def _base(image: str | None, cuda: Dotted | None, platform: Platform, facts: Facts) -> Base | None:
    if not image:
        return image_of_cuda(cuda, platform, facts) if cuda else None
    base = describe_image(image, platform, facts)
    if cuda and base.cuda and base.cuda.series != cuda.series and not base.cuda.starts_with(cuda):
        raise InputError(f"--cuda {cuda} contradicts --image {image}", "give the base's CUDA once")
    return base._replace(cuda=base.cuda or cuda)
