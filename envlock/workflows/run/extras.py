"""What a command gets beside the image: `[run]` and the flags, as mounts, variables and ports."""

import os
import posixpath
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from envlock.containers.mounts import Mount
from envlock.model.errors import InputError
from envlock.model.secrets import may_be_secret
from envlock.model.spec.run import MountText, Port, parse_setting
from envlock.project import Project
from envlock.system.files import read_bytes
from envlock.system.progress import Progress

_VARIABLE = re.compile(r"\$(?:(\w+)|\{(\w+)\})")


class Flags(NamedTuple):
    """What the command line adds to `[run]`."""

    mounts: Sequence[str] = ()
    env: Sequence[str] = ()
    env_files: Sequence[Path] = ()
    ports: Sequence[str] = ()


class Variable(NamedTuple):
    """A `hidden` value appears in no command line or output. `file` is the env file that sets it."""

    value: str
    hidden: bool = False
    file: Path | None = None


class Extras(NamedTuple):
    mounts: tuple[Mount, ...]
    env: Mapping[str, Variable]
    ports: tuple[Port, ...]
    env_files: tuple[Path, ...]

    def below(self, mounts: Sequence[Mount], env: Mapping[str, str]) -> "Extras":
        """Return these with envlock's own mounts and variables, except where the user has set the same."""
        by_target = {mount.target: mount for mount in (*mounts, *self.mounts)}
        defaults = {name: Variable(value) for name, value in env.items()}
        in_order = tuple(by_target[target] for target in sorted(by_target))
        return self._replace(mounts=in_order, env={**defaults, **self.env})

    @property
    def shown(self) -> dict[str, str]:
        return {name: variable.value for name, variable in self.env.items() if not variable.hidden}

    @property
    def hidden(self) -> dict[str, str]:
        return {name: variable.value for name, variable in self.env.items() if variable.hidden}


def extras_of(project: Project, flags: Flags, progress: Progress) -> Extras:
    """Return what the user asks for. For the same target, name or port, a flag wins over the file."""
    spec = project.spec.run
    mounts = [_mount(text, project.folder) for text in spec.mounts]
    mounts += [_mount(text, Path()) for text in flags.mounts]

    env = dict(_variables(spec.env, None, progress))
    for file in flags.env_files:
        env.update(_variables(_lines_of(file), file.resolve(), progress))
    env.update(_variables(flags.env, None, progress))

    flagged = [Port.parse(text) for text in flags.ports]
    replaced = {(port.inside, port.protocol) for port in flagged}
    ports = [port for port in map(Port.parse, spec.ports) if (port.inside, port.protocol) not in replaced]

    by_target = {mount.target: mount for mount in mounts}
    return Extras(
        mounts=tuple(by_target.values()),
        env=env,
        ports=tuple(dict.fromkeys([*ports, *flagged])),
        env_files=tuple(file.resolve() for file in flags.env_files),
    )


def _mount(text: str, folder: Path) -> Mount:
    """Return a mount whose relative source starts at `folder`."""
    written = MountText.parse(text)
    target = posixpath.normpath(_expanded(written.target, text))
    if not target.startswith("/"):
        raise InputError(f"the target of the mount {text!r} is not an absolute path", "start it with /")
    if written.is_volume:
        return Mount(Path(written.source), target, written.writable)

    # Links stay as they are: on a cluster's nodes they may lead elsewhere.
    source = folder / os.path.expanduser(_expanded(written.source, text))  # noqa: PTH111 (it never raises)
    return Mount(source.absolute(), target, written.writable)


def _expanded(path: str, mount: str) -> str:
    def value(match: re.Match[str]) -> str:
        name = match[1] or match[2]
        if not os.environ.get(name):
            raise InputError(f"the mount {mount!r} needs ${name}, which is not set", f"set {name}")
        return os.environ[name]

    return _VARIABLE.sub(value, path)


def _variables(
    settings: Sequence[str], file: Path | None, progress: Progress
) -> Iterator[tuple[str, Variable]]:
    for setting in settings:
        name, has_value, value = parse_setting(setting).partition("=")
        if has_value:
            yield name, Variable(value, hidden=bool(file) or may_be_secret(name, value), file=file)
        elif name in os.environ:
            yield name, Variable(os.environ[name], hidden=True, file=file)
        else:
            progress(f"{name} is not set here, so the command does not get it")


def _lines_of(file: Path) -> list[str]:
    """Return the settings of an env file. As for Docker, quotes are part of a value."""
    settings = []
    text = read_bytes(file, 2**20).decode("utf-8-sig", errors="surrogateescape")
    for number, line in enumerate(text.split("\n"), 1):
        setting = line.lstrip().removesuffix("\r")
        if not setting or setting.startswith("#"):
            continue
        try:
            settings.append(parse_setting(setting))
        except InputError as problem:
            raise InputError(problem.message, problem.fix, file=str(file), line=number) from None
    return settings
