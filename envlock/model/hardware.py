"""GPUs and the hosts that hold them."""

from collections.abc import Iterable
from functools import cache
from typing import Literal, NamedTuple

from envlock.model.archs import Arch
from envlock.model.errors import InputError
from envlock.model.versions import Dotted

Platform = Literal["linux/amd64", "linux/arm64"]
DEFAULT_PLATFORM: Platform = "linux/amd64"
MACHINES: dict[Platform, str] = {"linux/amd64": "x86_64", "linux/arm64": "aarch64"}


@cache
def parse_platform(text: str) -> Platform:
    word = text.strip().lower().removeprefix("linux/").removesuffix("/v8")
    for platform, machine in MACHINES.items():
        if word in (machine, platform.removeprefix("linux/")):
            return platform
    raise InputError(f"{text!r} is not a supported platform", 'use "linux/amd64" or "linux/arm64"')


class Gpu(NamedTuple):
    """A GPU as far as its name tells.

    `capability` is None for a name that the catalog lacks or that spans generations. `brands` are the NVML
    brands that it may report, none if unknown. `platform` is set where the product fixes the CPU.
    """

    name: str
    capability: Arch | None = None
    brands: tuple[str, ...] = ()
    platform: Platform | None = None
    vendor: str = "NVIDIA"


class Host(NamedTuple):
    """One kind of GPU under one driver. Either may be left out of a partial stack."""

    gpu: Gpu | None = None
    driver: Dotted | None = None
    pool: str | None = None


def implied_platform(hosts: Iterable[Host]) -> Platform:
    """Return the platform that the hosts' GPUs imply.

    Arm is inferred only if every GPU comes with an Arm CPU: the others sit in either kind of host.
    """
    implied = {host.gpu.platform for host in hosts if host.gpu}
    return (implied.pop() if len(implied) == 1 else None) or DEFAULT_PLATFORM
