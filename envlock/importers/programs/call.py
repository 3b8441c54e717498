"""One call of a program in a script, and what the readers of all programs note about it."""

from dataclasses import dataclass, field

from envlock.importers.conda import python_clue
from envlock.importers.installs import InstallCommand, install
from envlock.importers.reading import Clue, Scope, shown, untold
from envlock.importers.shell.commands import ShellCommand

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"


@dataclass
class Call:
    """`depth` counts the scripts that it stands in. `other_work` names the programs not carried over."""

    scope: Scope
    command: ShellCommand
    origin: str
    depth: int
    other_work: list[str] = field(default_factory=list)

    @property
    def variables(self) -> dict[str, str]:
        return {**self.scope.variables, **self.command.sets}

    def cannot_read(self, why: str) -> None:
        """Note that the call may install packages, and that only running it would tell which."""
        self.scope.reading.cannot_read(" ".join(self.command.words), self.origin, why)

    def note_python(self, text: str) -> None:
        """Take the Python version from a text such as python3.11, if it has one."""
        clue = python_clue(text, self.origin).get("python")
        if self.command.certain and clue and clue.value != self.scope.reading.value("python"):
            self.scope.reading.clues["python"] = clue

    def install(self, request: InstallCommand) -> None:
        if not self.command.certain:
            request.wanted[:] = [each._replace(certain=False) for each in request.wanted]
        install(self.scope, request)


def note_arch_list(scope: Scope, value: str, origin: str, certain: bool = True) -> None:
    """Take a value of TORCH_CUDA_ARCH_LIST. The last one that is set counts."""
    clues = scope.reading.clues
    before = clues.get("arch_list")
    text = value.strip("\"' ")

    if "$" in text or not certain:
        clues["arch_list"] = untold(origin, f"`{shown(text)}` depends on a variable or a condition")
    elif not text:
        clues.pop("arch_list", None)
    elif not (before and before.value):
        clues["arch_list"] = Clue(text, origin)
    elif before.value != text:
        clues["arch_list"] = Clue(text, origin, f"after `{shown(before.value)}` at {before.origin}")
