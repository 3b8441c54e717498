"""`[run]`, whose mounts, variables and ports are written as for `docker run`."""

import posixpath
import re
from typing import Annotated, NamedTuple

from envlock.model.codec import Key
from envlock.model.errors import InputError

LOOPBACK = "127.0.0.1"
# z and Z ask for SELinux labels, which a container that envlock starts does not need.
_MOUNT_OPTIONS = ("ro", "rw", "z", "Z")
_VOLUME = re.compile(r"[A-Za-z0-9][\w.-]+", re.ASCII)
_NUMBERS = r"[0-9]{1,5}(?:-[0-9]{1,5})?"
_PORT = re.compile(
    rf"(?:(?P<address>[0-9]+(?:\.[0-9]+){{3}}|\[[0-9a-fA-F:]+\]):)?(?:(?P<outside>{_NUMBERS}|):)?"
    rf"(?P<inside>{_NUMBERS})(?P<protocol>/(?:tcp|udp|sctp))?"
)


class MountText(NamedTuple):
    """A mount as it was written. In `source`, nothing is expanded yet."""

    source: str
    target: str
    writable: bool

    @classmethod
    def parse(cls, text: str) -> "MountText":
        fields = text.split(":")
        if len(fields) not in (2, 3) or not fields[0] or not text.isprintable():
            raise InputError(f"{text!r} is not a mount", 'write SOURCE:TARGET, such as "/data:/data:ro"')

        source, target, *rest = fields
        if not target.startswith(("/", "$")) or posixpath.normpath(target) in ("/", "//"):
            raise InputError(
                f"{target!r} cannot be a mount's target", 'use an absolute path, such as "/data"'
            )

        options = rest[0].split(",") if rest else []
        if unknown := [option for option in options if option not in _MOUNT_OPTIONS]:
            raise InputError(f"the mount option {unknown[0]!r} is not supported", "use ro or rw")
        return cls(source, target, "ro" not in options)

    @property
    def is_volume(self) -> bool:
        """Whether the source is a bare name, which stands for one of the engine's volumes."""
        return bool(_VOLUME.fullmatch(self.source))

    @property
    def is_relative(self) -> bool:
        return not self.is_volume and not self.source.startswith(("/", "~", "$"))


class Port(NamedTuple):
    """A port, or a range, to publish. With an empty `outside`, the engine chooses a free one."""

    address: str
    outside: str
    inside: str
    protocol: str = ""

    @classmethod
    def parse(cls, text: str) -> "Port":
        match = _PORT.fullmatch(text)
        numbers = re.findall("[0-9]+", f"{match['outside']} {match['inside']}") if match else []
        if not match or not all(0 < int(number) < 2**16 for number in numbers):
            raise InputError(f"{text!r} is not a port", 'write "8888", "9000:8888" or "0.0.0.0:8888:8888"')

        outside = match["outside"]
        if outside is None:
            outside = match["inside"]
        return cls(match["address"] or LOOPBACK, outside, match["inside"], match["protocol"] or "")

    def __str__(self) -> str:
        return f"{self.address}:{self.outside}:{self.inside}{self.protocol}"


def parse_mount(text: str) -> str:
    MountText.parse(text)
    return text


def parse_port(text: str) -> str:
    Port.parse(text)
    return text


def parse_setting(text: str) -> str:
    """Check NAME or NAME=VALUE. The error does not repeat the text, which may be a secret."""
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", text.partition("=")[0]) or "\0" in text:
        fix = "write NAME=VALUE, or NAME to pass this machine's value"
        raise InputError("a variable's name may have only letters, digits and _", fix)
    return text


class RunSpec(NamedTuple):
    mounts: Annotated[tuple[str, ...], Key("As docker -v; ~ and $NAME are expanded.", parse_mount)] = ()
    env: Annotated[
        tuple[str, ...],
        Key("NAME=VALUE, or NAME to pass the host's value without showing it.", parse_setting),
    ] = ()
    ports: Annotated[
        tuple[str, ...], Key("As docker -p, but on 127.0.0.1 unless an address is given.", parse_port)
    ] = ()
