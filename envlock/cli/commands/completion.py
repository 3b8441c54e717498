"""Print a script that completes envlock's commands and flags in a shell."""

from argparse import ArgumentParser, Namespace
from typing import NamedTuple

from envlock.cli.command import Command, always_zero
from envlock.cli.main import COMMANDS, parser_for
from envlock.cli.output import Output

EXAMPLE = """\
envlock completion bash > ~/.local/share/bash-completion/completions/envlock
envlock completion fish > ~/.config/fish/completions/envlock.fish"""


class Completion(NamedTuple):
    shell: str
    script: str


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("shell", choices=("bash", "zsh", "fish"), help="the shell to write it for")


def run(args: Namespace) -> Completion:
    choices = {name: _choices(parser_for(name)) for name in COMMANDS}
    if args.shell == "fish":
        return Completion(args.shell, _fish(choices))
    prelude = "autoload -U +X bashcompinit && bashcompinit\n" if args.shell == "zsh" else ""
    return Completion(args.shell, prelude + _bash(choices))


def show(result: Completion, out: Output) -> None:
    out.line(result.script)


def _choices(parser: ArgumentParser) -> dict[str, list[str]]:
    """Return the values of each long flag; under "", those of the positional arguments."""
    found: dict[str, list[str]] = {"": []}
    for action in parser._actions:
        for flag in [flag for flag in action.option_strings if flag.startswith("--")] or [""]:
            found.setdefault(flag, []).extend(map(str, action.choices or ()))
    return found


def _bash(commands: dict[str, dict[str, list[str]]]) -> str:
    cases = []
    for name, flags in commands.items():
        cases += [
            f'{name},{flag},*) words="{" ".join(values)}" ;;'
            for flag, values in flags.items()
            if flag and values
        ]
        cases.append(f'{name},*,-*) words="{" ".join(filter(None, flags))}" ;;')
        cases.append(f'{name},*) words="{" ".join(flags[""])}" ;;')

    lines = [
        "_envlock() {",
        '  local word="${COMP_WORDS[COMP_CWORD]}" words=""',
        '  case "${COMP_WORDS[1]},${COMP_WORDS[COMP_CWORD-1]},$word" in',
        *(f"    {case}" for case in cases),
        "  esac",
        f'  if [ "$COMP_CWORD" -eq 1 ]; then words="{" ".join(commands)}"; fi',
        '  COMPREPLY=($(compgen -W "$words" -- "$word"))',
        "}",
        "complete -o default -F _envlock envlock",
    ]
    return "\n".join(lines)


def _fish(commands: dict[str, dict[str, list[str]]]) -> str:
    lines = []
    for name, flags in commands.items():
        lines.append(f'complete -c envlock -f -n __fish_use_subcommand -a {name} -d "{COMMANDS[name]}"')
        for flag, values in flags.items():
            option = f" -l {flag[2:]}" if flag else ""
            exclusive = "-x " if flag else ""
            offered = f' {exclusive}-a "{" ".join(values)}"' if values else ""
            if option or offered:
                lines.append(f'complete -c envlock -n "__fish_seen_subcommand_from {name}"{option}{offered}')
    return "\n".join(lines)


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
