"""A table fits the terminal, and loses no word."""

import fcntl
import os
import pty
import struct
import termios

import pytest

from envlock.cli.output import Output
from envlock.cli.tables import table_lines

LONG = [["check", "detail"], ["libraries", "torch's own cudart, cuBLAS, cuDNN and NCCL were loaded " * 3]]
WIDE = [[name, *(f"{name}-on-pool{number}" for number in range(12))] for name in ("fp8", "bf16")]


@pytest.mark.parametrize("rows", [LONG, WIDE], ids=["a long cell", "many columns"])
@pytest.mark.parametrize("room", [40, 80])
def test_it_fits_and_keeps_every_word(rows, room):
    lines = list(table_lines(rows, room))
    assert max(map(len, lines)) <= room
    assert set(" ".join(lines).split()) == {word for row in rows for cell in row for word in cell.split()}


def test_a_pipe_gets_one_line_for_each_row():
    assert len(list(table_lines(LONG, None))) == len(LONG)


def test_the_width_is_the_terminals(monkeypatch):
    monkeypatch.setenv("NO_COLOR", "1")
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("4H", 24, 50, 0, 0))
    with os.fdopen(theirs, "w") as terminal:
        Output(terminal).table(LONG, indent="  ")
        terminal.flush()
        lines = os.read(ours, 4096).decode().splitlines()
    os.close(ours)
    assert 40 < max(map(len, lines)) <= 50
