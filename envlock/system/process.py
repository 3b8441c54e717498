"""The one runner of child processes. It logs each, gives it a deadline, and never leaves it behind."""

import logging
import os
import shlex
import signal
import subprocess
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from envlock.model.errors import SurroundingsError
from envlock.system.redact import shown

Process = subprocess.Popen[bytes]
OnLine = Callable[[str], None]
Write = Callable[[bytes], object]
Stop = Callable[[Process], None]
# Changes to envlock's own environment. None removes a variable.
Variables = Mapping[str, str | None]

_KEPT_BYTES = 32 * 2**20
_LOGGED_CHARACTERS = 200


class Ran(NamedTuple):
    """How a process ended. Of very long output only the end is kept."""

    code: int
    stdout: bytes
    stderr: bytes
    timed_out: bool = False

    @property
    def out(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def err(self) -> str:
        return self.stderr.decode(errors="replace")

    @property
    def complaint(self) -> str:
        """The last line of its error output, or else of its output."""
        lines = [line.strip() for line in (self.err.strip() or self.out).splitlines()]
        said = [line for line in lines if line and "--help'" not in line]
        return said[-1] if said else f"exit status {self.code}"


def spawn(
    argv: Sequence[str],
    *,
    stdin: int | None = subprocess.DEVNULL,
    stdout: IO[bytes] | int | None = subprocess.PIPE,
    stderr: IO[bytes] | int | None = subprocess.PIPE,
    env: Variables | None = None,
    cwd: Path | None = None,
    own_session: bool = False,
) -> Process:
    """Start a process that the caller must end. With `own_session`, Ctrl-C does not reach it.

    A stream that is None is this process's own.
    """
    _log(argv)
    changed = {**os.environ, **(env or {})}
    try:
        return subprocess.Popen(
            argv,
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            env={name: value for name, value in changed.items() if value is not None},
            cwd=cwd,
            start_new_session=own_session,
        )
    except OSError as problem:
        raise SurroundingsError(f"cannot run {argv[0]}: {problem.strerror}") from None


def _log(argv: Sequence[str]) -> None:
    logging.getLogger(__name__).debug("run %s", shlex.join(map(_logged_word, argv)))


def _logged_word(word: str) -> str:
    """Return an argument without the credentials of a URL, and cut short if it is a whole script."""
    before, scheme_end, rest = word.partition("://")
    safe = before + scheme_end + shown(rest)
    return safe if len(safe) <= _LOGGED_CHARACTERS else f"{safe[:_LOGGED_CHARACTERS]}..."


@contextmanager
def started(
    argv: Sequence[str],
    *,
    stdin: bool = False,
    env: Variables | None = None,
    cwd: Path | None = None,
    stop: Stop | None = None,
) -> Iterator[Process]:
    """Start a process with piped output, and kill it if it outlives the block.

    `stop` first asks it to go, and is then the only way in which Ctrl-C reaches it.
    """
    source = subprocess.PIPE if stdin else subprocess.DEVNULL
    process = spawn(argv, stdin=source, env=env, cwd=cwd, own_session=stop is not None)
    try:
        yield process
    finally:
        try:
            if stop and process.poll() is None:
                stop(process)
        finally:
            process.kill()
            process.wait()


def terminate(process: Process) -> None:
    """Stop a process, and give it time to tidy up."""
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
    env: Variables | None = None,
    cwd: Path | None = None,
    stop: Stop | None = None,
) -> Ran:
    """Run a process to its end, or to the timeout. `on_out` and `on_err` get each line as it comes."""
    out = bytearray()
    err = bytearray()
    with started(argv, stdin=stdin is not None, env=env, cwd=cwd, stop=stop) as process:
        readers = [_thread(_drain, process.stdout, out, on_out), _thread(_drain, process.stderr, err, on_err)]
        if stdin is not None:
            _thread(_feed, process.stdin, stdin)

        # Popen.wait polls when given a timeout, which would add up to 50 ms to every call.
        waiter = _thread(process.wait)
        waiter.join(timeout)
        timed_out = waiter.is_alive()

    for reader in readers:
        reader.join(5)
    return Ran(code=process.returncode, stdout=bytes(out), stderr=bytes(err), timed_out=timed_out)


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


def feed(argv: Sequence[str], send: Callable[[Write], None]) -> Ran:
    """Run a process to its end, while `send` writes its input."""
    out = bytearray()
    err = bytearray()
    with started(argv, stdin=True) as process:
        assert process.stdin
        readers = [_thread(_drain, process.stdout, out, None), _thread(_drain, process.stderr, err, None)]
        # A process that stops reading has failed, and its own output says why.
        with suppress(BrokenPipeError), process.stdin as stream:
            send(stream.write)
        process.wait()

    for reader in readers:
        reader.join(5)
    return Ran(code=process.returncode, stdout=bytes(out), stderr=bytes(err))


def run_attached(argv: Sequence[str], env: Variables | None = None) -> int:
    """Run a process on this one's terminal, pass signals on to it, and return its code as a shell would."""
    with spawn(argv, stdin=None, stdout=None, stderr=None, env=env) as process:

        def pass_on(number: int, _: object) -> None:
            process.send_signal(number)

        passed = (
            signal.SIGINT,
            signal.SIGTERM,
            signal.SIGHUP,
            signal.SIGQUIT,
            signal.SIGUSR1,
            signal.SIGUSR2,
        )
        before = {number: signal.signal(number, pass_on) for number in passed}
        try:
            code = process.wait()
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)
    return code if code >= 0 else 128 - code
