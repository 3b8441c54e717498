"""Running an engine's client: with a deadline, line by line, and never leaving it behind."""

import os
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import IO, NamedTuple

from envlock.model.errors import SurroundingsError

OnLine = Callable[[str], None]
Stop = Callable[["subprocess.Popen[bytes]"], None]
_KEPT_BYTES = 32 * 2**20


class Ran(NamedTuple):
    """How a process ended. Of very long output only the end is kept."""

    code: int
    out: str
    err: str
    timed_out: bool = False

    @property
    def complaint(self) -> str:
        """Its last words."""
        lines = [line.strip() for line in (self.err.strip() or self.out).splitlines()]
        said = [line for line in lines if line and "--help'" not in line]
        return said[-1] if said else f"exit status {self.code}"


@contextmanager
def started(
    argv: Sequence[str],
    *,
    stdin: bool = False,
    env: Mapping[str, str] | None = None,
    stop: Stop | None = None,
) -> Iterator["subprocess.Popen[bytes]"]:
    """A process with piped output, which is killed if it outlives the block.

    `stop` first asks it to go, and is then the only way in which Ctrl-C reaches it.
    """
    try:
        process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE if stdin else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            start_new_session=stop is not None,
        )
    except OSError as problem:
        raise SurroundingsError(f"cannot run {argv[0]}: {problem.strerror}") from None
    try:
        yield process
    finally:
        try:
            if stop and process.poll() is None:
                stop(process)
        finally:
            process.kill()
            process.wait()


def terminate(process: "subprocess.Popen[bytes]") -> None:
    """A `Stop` that gives a process time to tidy up."""
    process.terminate()
    with suppress(subprocess.TimeoutExpired):
        process.wait(10)


def execute(
    argv: Sequence[str],
    *,
    stdin: bytes | None = None,
    timeout: float | None = None,
    on_out: OnLine | None = None,
    on_err: OnLine | None = None,
    env: Mapping[str, str] | None = None,
    stop: Stop | None = None,
) -> Ran:
    out, err, timed_out = bytearray(), bytearray(), False
    with started(argv, stdin=stdin is not None, env=env, stop=stop) as process:
        readers = [_thread(_drain, process.stdout, out, on_out), _thread(_drain, process.stderr, err, on_err)]
        if stdin is not None:
            _thread(_feed, process.stdin, stdin)
        # Popen.wait polls when given a timeout, which would add up to 50 ms to every call.
        waiter = _thread(process.wait)
        waiter.join(timeout)
        timed_out = waiter.is_alive()
    for reader in readers:
        reader.join(5)
    return Ran(process.returncode, out.decode(errors="replace"), err.decode(errors="replace"), timed_out)


def _thread(work: Callable[..., object], *args: object) -> threading.Thread:
    thread = threading.Thread(target=work, args=args, daemon=True)
    thread.start()
    return thread


def _drain(stream: IO[bytes], kept: bytearray, on_line: OnLine | None) -> None:
    with stream:
        while line := stream.readline(_KEPT_BYTES):
            kept += line
            del kept[:-_KEPT_BYTES]
            if on_line:
                with suppress(BrokenPipeError):
                    on_line(line.decode(errors="replace").rstrip("\r\n"))


def _feed(stream: IO[bytes], data: bytes) -> None:
    with suppress(OSError), stream:
        stream.write(data)
