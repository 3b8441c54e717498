"""Running the commands of a page of the manual, in order, in the `cli` fixture's folder.

    run_page(cli, "docs/start/upgrade.md", instead={"envlock build": a_stand_in})

A fenced block whose first line is followed by a file name (```toml env.lock.toml) is written to that file.
In a `console` block, a line that starts with `$ ` is a command, and the lines below it must appear in its
output in that order, where `...` stands for anything. In an `sh` block every line is a command. A command
must succeed, unless it ends in `# exit N`. A block after `<!-- not run: WHY -->` only has its envlock
commands parsed.
"""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

from envlock.cli.main import COMMANDS, parser_for

ROOT = Path(__file__).parent.parent.parent
_BLOCK = re.compile(r"(?ms)^(<!-- not run:[^\n]*-->\n+)?```(\w*) ?([^\n]*)\n(.*?)^```$")


class Command(NamedTuple):
    text: str
    code: int
    output: list[str]

    @property
    def arguments(self):
        """Those of a plain envlock command; None for anything that needs a shell."""
        words = list(shlex.shlex(self.text, posix=True, punctuation_chars=True))
        plain = words[:1] == ["envlock"] and not any(set(word) <= set("|&;<>()") for word in words)
        return shlex.split(self.text, comments=True)[1:] if plain and "$" not in self.text else None


class Block(NamedTuple):
    skipped: bool
    language: str
    file: str
    body: str

    @property
    def commands(self):
        found = []
        for line in self.body.replace("\\\n", "").splitlines() if self.language in ("console", "sh") else ():
            if line.startswith("$ ") or (self.language == "sh" and line.strip() and line[0] != "#"):
                code = re.search(r"# exit (\d+)$", line)
                found.append(Command(line.removeprefix("$ "), int(code[1]) if code else 0, []))
            elif self.language == "console" and line.strip():
                found[-1].output.append(line)
        return found


def blocks_of(page):
    return [Block(bool(skip), *rest) for skip, *rest in _BLOCK.findall((ROOT / page).read_text())]


def check_usage(page):
    """Parse every envlock command on the page, running none. Returns how many there are."""
    found = [c.arguments for block in blocks_of(page) for c in block.commands if c.arguments]
    for name, *arguments in found:
        if name in COMMANDS and "--help" not in arguments:
            parser_for(name).parse_args(arguments)
        else:
            assert name in (*COMMANDS, "--help", "--version"), f"{page}: no command {name}"
    return len(found)


def run_page(cli, page, instead=None):
    """Returns the commands that were run. `instead` maps a command to a function to call in its place."""
    check_usage(page)
    ran = []
    for block in blocks_of(page):
        if block.skipped:
            continue
        if block.file:
            cli.write(block.body, block.file)
        for command in block.commands:
            if stand_in := (instead or {}).get(command.text.partition("#")[0].strip()):
                stand_in()
            else:
                _check(command, *_run(cli, command))
                ran.append(command.text)
    return ran


def _run(cli, command):
    if (arguments := command.arguments) is not None:
        ran = cli(*arguments)
        return ran.code, ran.out + ran.err
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        ["sh", "-c", command.text],
        cwd=cli.folder,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    return done.returncode, done.stdout + done.stderr


def _check(command, code, output):
    assert code == command.code, f"`{command.text}` exited with {code}:\n{output}"
    rest = " ".join(output.split())
    for piece in (" ".join(piece.split()) for line in command.output for piece in line.split("...")):
        assert piece in rest, f"`{command.text}` did not print {piece!r} there:\n{output}"
        rest = rest[rest.index(piece) + len(piece) :]
