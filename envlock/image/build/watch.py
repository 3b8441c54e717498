"""Turn an engine's build log into a line of progress for each step that takes time."""

import re
import time

from envlock.system.progress import Progress

_DOCKER_STEP = re.compile(r"#(\d+) (?:\[([\w.-]+)? *[\d/]*\] ((?:RUN|COPY) .*)|(exporting to .*))")
_DOCKER_END = re.compile(r"#(\d+) (DONE|CACHED|ERROR|CANCELED)")
_PODMAN_STEP = re.compile(r"(?:\[\d+/\d+\] )?STEP \d+/\d+: (.*)")


def title_of(instruction: str) -> str | None:
    """Return what a step does, in the user's words; None for one that is not worth a line."""
    if instruction.startswith("exporting"):
        return "writing the image"
    if instruction.startswith('RUN ["/bin/sh"'):
        return "running a step of image.steps"

    step = re.search(r"source=\S*/([\w.-]+),target=/run/step", instruction)
    if step is None or step[1] == "python":
        return None
    titles = {
        "tools": "setting up Python",
        "apt": "installing apt packages",
        "builder-apt": "installing compilers",
    }
    if step[1].startswith("source-"):
        return f"building {step[1].removeprefix('source-')}"
    return titles.get(step[1], f"installing wheels: {step[1].removeprefix('wheel-')}")


class Watch:
    """Takes the log a line at a time. Steps that are cached get no line."""

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._running: dict[str, tuple[str, float]] = {}
        self._announced: set[str] = set()
        self._done = 0

    def __call__(self, line: str) -> None:
        if step := _DOCKER_STEP.match(line):
            self._start(step[1], step[3] or step[4])
        elif end := _DOCKER_END.match(line):
            self._end(end[1], tell=end[2] == "DONE")
        elif step := _PODMAN_STEP.match(line):
            self._end("podman", tell=True)
            self._start("podman", step[1])
        elif line.startswith("--> Using cache"):
            self._end("podman", tell=False)
        elif output := re.match(r"#(\d+) (?!sha256:)", line):
            self._announce(output[1])
        else:
            self._announce("podman")

    def _start(self, key: str, instruction: str) -> None:
        if title := title_of(instruction):
            self._running.setdefault(key, (title, time.monotonic()))

    def _announce(self, key: str) -> None:
        """Tell the user that a step has started.

        A step that prints something is really running.
        """
        if key in self._running and key not in self._announced:
            self._announced.add(key)
            self._progress(f"     {self._running[key][0]} ...")

    def _end(self, key: str, *, tell: bool) -> None:
        self._announced.discard(key)
        if (running := self._running.pop(key, None)) and tell:
            self._done += 1
            self._progress(f"[{self._done:>2}] {running[0]}: {time.monotonic() - running[1]:.1f} s")
