"""Reading Python's tracebacks out of what a program printed."""

import re
from typing import NamedTuple

# Colours, and the labels that torchrun and pytest put before each line.
_DECORATION = re.compile(r"\x1b\[[0-9;]*m|^\[(?:rank|default)\d+\]: ?|^E {3}", re.MULTILINE)
_FRAME = re.compile(r' +File "(?P<file>.+)", line (?P<line>\d+)(?:, in (?P<function>.+))?')
_PYTEST_FRAME = re.compile(r"(?P<file>\S+\.py):(?P<line>\d+): in (?P<function>\S+)")
_EXCEPTION = re.compile(r"(?P<type>[A-Za-z_][\w.]*)(?:: ?(?P<message>.*))?")
_NAMED_LIKE_AN_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception): ")
_START = "Traceback (most recent call last)"
_DIRECT_CAUSE = "The above exception was the direct cause"
_WHILE_HANDLING = "During handling of the above exception"
# These only say that another process failed, which has printed its own traceback.
_OF_A_CHILD = ("ChildFailedError", "CalledProcessError", "ProcessExitedException")
_MESSAGE_LINES = 30


class Frame(NamedTuple):
    file: str
    line: int
    function: str

    @property
    def module(self) -> str | None:
        """The module's dotted name, if the file belongs to an installed package."""
        found = re.search(r"/(?:site|dist)-packages/(.+?)(?:/__init__)?\.py$", self.file)
        if not found:
            return None
        return found[1].replace("/", ".")


class Traceback(NamedTuple):
    """One exception. `frames` start with the outermost, and `cause` is what it was raised `from`.

    `message` is the rest of the exception's own line. `more` holds the lines that follow it.
    """

    type: str
    message: str
    frames: tuple[Frame, ...] = ()
    more: str = ""
    cause: "Traceback | None" = None

    def __str__(self) -> str:
        return f"{self.type}: {self.message or self.more.strip().partition(chr(10))[0]}".removesuffix(": ")

    @property
    def root(self) -> "Traceback":
        """The first exception in the chain of causes, with all the frames that lead to it."""
        if self.cause is None:
            return self
        root = self.cause.root
        return root._replace(frames=(*self.frames, *root.frames))


def last_traceback(output: str) -> Traceback | None:
    """Return the exception that ended a program, or None if it printed none."""
    found = read_tracebacks(output)
    own = [each for each in found if not each.type.endswith(_OF_A_CHILD)]
    if own:
        return own[-1]
    return None


def read_tracebacks(output: str) -> list[Traceback]:
    """Return the exceptions in a log, in order. A pasted last line counts as one with no frames."""
    found: list[Traceback] = []
    frames: list[Frame] = []
    cause = None
    room = 0  # how many more lines may belong to the last message
    for line in _DECORATION.sub("", output).splitlines():
        frame = _FRAME.fullmatch(line) or _PYTEST_FRAME.fullmatch(line)
        exception = _EXCEPTION.fullmatch(line)

        if frame:
            room = 0
            if not frame["file"].startswith("<frozen importlib"):
                frames.append(Frame(frame["file"], int(frame["line"]), frame["function"] or ""))
        elif line.startswith((_START, _WHILE_HANDLING)):
            room = 0
            frames = []
        elif line.startswith(_DIRECT_CAUSE) and found:
            room = 0
            cause = found.pop()
        elif exception and (frames or _NAMED_LIKE_AN_EXCEPTION.match(line)):
            message = (exception["message"] or "").strip()
            if room and not frames and found[-1].frames:
                # A message that quotes another error, such as NumPy's, is still one message.
                found[-1] = found[-1]._replace(more=f"{found[-1].more}{line}\n")
                continue
            found.append(Traceback(exception["type"], message, tuple(frames), cause=cause))
            frames = []
            cause = None
            room = _MESSAGE_LINES
        elif room:
            room -= 1
            found[-1] = found[-1]._replace(more=f"{found[-1].more}{line}\n")
    return found
