"""Jupyter and TensorBoard in a container, within reach of a browser on the host."""

import posixpath
from collections.abc import Sequence
from typing import NamedTuple

from envlock.model.spec.run import Port


class Server(NamedTuple):
    """`address_flags` say where it listens, and the first takes an address. `needs` are for any container."""

    port: str
    address_flags: tuple[str, ...]
    needs: tuple[str, ...] = ()


# Under a rootless engine the caller is root in the container.
_JUPYTER = Server("8888", ("--ip", "--ServerApp.ip", "--NotebookApp.ip"), ("--no-browser", "--allow-root"))
_TENSORBOARD = Server("6006", ("--host", "--bind_all"))
# The words that start each, after any `python -m`.
_SERVERS = {
    ("jupyter", "lab"): _JUPYTER,
    ("jupyter", "notebook"): _JUPYTER,
    ("jupyter", "server"): _JUPYTER,
    ("jupyter-lab",): _JUPYTER,
    ("jupyter-notebook",): _JUPYTER,
    ("jupyter-server",): _JUPYTER,
    ("jupyterlab",): _JUPYTER,
    ("notebook",): _JUPYTER,
    ("tensorboard",): _TENSORBOARD,
    ("tensorboard", "serve"): _TENSORBOARD,
    ("tensorboard.main",): _TENSORBOARD,
}


def as_reachable(
    command: Sequence[str], ports: Sequence[Port], *, own_network: bool
) -> tuple[list[str], list[Port]]:
    """Return a command and its ports, completed if it starts a known server.

    In a network of its own, a server that listens on localhost cannot be reached through a published port.
    """
    server = _server_in(command)
    if server is None:
        return list(command), list(ports)

    flags = {word.partition("=")[0] for word in command}
    added = [flag for flag in server.needs if flag not in flags]
    if not own_network:
        return [*command, *added], list(ports)

    if flags.isdisjoint(server.address_flags):
        added.append(f"{server.address_flags[0]}=0.0.0.0")
    number = _value_of("--port", command) or server.port
    published = list(ports)
    if number.isdigit() and int(number) and not any(port.inside == number for port in ports):
        published.append(Port.parse(number))
    return [*command, *added], published


def _server_in(command: Sequence[str]) -> Server | None:
    words = [posixpath.basename(command[0]), *command[1:]]
    if words[0].startswith("python") and words[1:2] == ["-m"]:
        words = words[2:]

    # A further word is a subcommand, such as `jupyter lab build`, unless it is a path to open.
    leading: list[str] = []
    for word in words:
        if word.startswith("-") or (leading and not word.isalpha()):
            break
        leading.append(word)
    return _SERVERS.get(tuple(leading))


def _value_of(flag: str, command: Sequence[str]) -> str | None:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        if word == flag:
            return following
        if word.startswith(f"{flag}="):
            return word.partition("=")[2]
    return None
