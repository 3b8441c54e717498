"""List the commands that a shell script would run, as far as its text tells."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import takewhile
from typing import NamedTuple

from envlock.importers.shell.expansion import fields_of, value_of
from envlock.importers.shell.words import Token, tokens

# True, False, or None for "only running it would tell".
Maybe = bool | None

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL)
_TESTS = ("[", "[[", "test")


class ShellCommand(NamedTuple):
    """`sets` are the variables that it assigns, for itself or for the rest of the script."""

    words: list[str]
    sets: dict[str, str]
    writes: list[str]
    certain: bool
    offset: int


@dataclass
class _Block:
    """An `if`, a `case`, a loop or a group. `taken` is whether one of its earlier branches ran."""

    entered: Maybe
    active: Maybe = True
    taken: Maybe = False
    subject: str | None = None
    in_condition: bool = False


def _both(*values: Maybe) -> Maybe:
    """Return `and` of values that may be unknown."""
    if False in values:
        return False
    return None if None in values else True


def _not(value: Maybe) -> Maybe:
    return None if value is None else not value


def _either(*values: Maybe) -> Maybe:
    return _not(_both(*map(_not, values)))


def commands(script: str, variables: dict[str, str]) -> Iterator[ShellCommand]:
    """Yield a script's commands in order, without those that a decidable condition rules out.

    Assignments change `variables`.
    """
    return _Walk(variables).run(script)


class _Walk:
    """`status` is that of the last command, and `joint` the operator that leads to the next one."""

    def __init__(self, variables: dict[str, str]) -> None:
        self.variables = variables
        self.blocks = [_Block(True)]
        self.status: Maybe = True
        self.joint = ";"
        self.wants_pattern = False

    def run(self, script: str) -> Iterator[ShellCommand]:
        pending: list[Token] = []
        for token in (*tokens(script), Token("\n", False, len(script))):
            words = [each.text for each in pending]
            if self.wants_pattern and (token.text != "esac" or pending):
                pending = self._pattern(pending, token)
            elif token.is_word and not pending and self._keyword(token.text):
                continue
            elif token.text == "in" and words[:1] == ["case"] and len(words) == 2:
                self._open(False).subject = value_of(words[1], self.variables)
                pending = []
                self.wants_pattern = True
            elif (
                token.is_word or re.search("[<>]", token.text) or (words[:1] == ["[["] and "]]" not in words)
            ):
                pending.append(token)
            elif token.text == "(" and len(pending) == 1:
                # A function's body runs when it is called, if ever.
                pending = []
                self.status = None
                self.joint = "()"
            else:
                if pending:
                    yield from self._command(pending, token.text)
                self._operator(token.text, bool(pending))
                pending = []

    @property
    def _reached(self) -> Maybe:
        """Whether the next command runs."""
        joined = {"&&": self.status, "||": _not(self.status), "()": None}.get(self.joint, True)
        return _both(self.blocks[-1].entered, self.blocks[-1].active, joined)

    def _open(self, active: Maybe) -> _Block:
        self.blocks.append(_Block(self._reached, active))
        self.joint = ";"
        return self.blocks[-1]

    def _branch(self, condition: Maybe) -> None:
        block = self.blocks[-1]
        block.active = _both(_not(block.taken), condition)
        block.in_condition = False
        block.taken = _either(block.taken, condition)
        self.joint = ";"

    def _keyword(self, word: str) -> bool:
        if word in ("if", "{", "while", "until"):
            self._open(None if word in ("while", "until") else True).in_condition = word == "if"
        elif word == "elif":
            block = self.blocks[-1]
            block.active = _not(block.taken)
            block.in_condition = True
        elif word in ("then", "else"):
            self._branch(self.status if word == "then" else True)
        elif word in ("fi", "esac", "done", "}"):
            self._close()
        else:
            return word == "do"
        return True

    def _close(self) -> None:
        if len(self.blocks) > 1 and self.blocks.pop().entered is not False:
            self.status = True
        self.joint = ";"
        self.wants_pattern = False

    def _pattern(self, pending: list[Token], token: Token) -> list[Token]:
        if token.text != ")":
            return [*pending, token] if token.is_word else pending
        subject = self.blocks[-1].subject or ""
        matches = any(fnmatchcase(subject, value_of(each.text, self.variables)) for each in pending)
        self._branch(None if "$" in subject else matches)
        self.wants_pattern = False
        return []

    def _operator(self, operator: str, after_command: bool) -> None:
        if self.joint == "()":
            return
        if operator == "(":
            self._open(True)
        elif operator == ")":
            self._close()
        elif operator != "|" and (after_command or operator != "\n"):
            self.joint = operator
            self.wants_pattern = operator == ";;"

    def _command(self, parts: list[Token], followed_by: str) -> Iterator[ShellCommand]:
        reached = self._reached
        if parts[0].text == "for" and len(parts) > 1:
            self.variables[parts[1].text] = f"${parts[1].text}"
            self._open(None)
        elif reached is not False:
            command = self._expand(parts, reached is True)
            outcome = self._outcome(command.words, followed_by)
            combine = {"&&": _both, "||": _either}.get(self.joint)
            self.status = combine(self.status, outcome) if combine else outcome
            if not command.words:
                unsure = {name: f"${name}" for name in command.sets}
                self.variables.update(command.sets if reached else unsure)
            yield command

    def _expand(self, parts: list[Token], certain: bool) -> ShellCommand:
        raw = []
        writes = []
        for before, part in zip([None, *parts], parts, strict=False):
            redirected = before and not before.is_word and not re.search(r">&", before.text)
            if part.is_word and not redirected:
                raw.append(part.text)
            elif part.is_word and before and ">" in before.text:
                writes.append(value_of(part.text, self.variables))

        if raw[:1] in (["export"], ["local"], ["declare"], ["readonly"]):
            raw = [word for word in raw if _ASSIGNMENT.fullmatch(word)]
        sets: dict[str, str] = {}
        leading = [word.partition("=") for word in takewhile(_ASSIGNMENT.fullmatch, raw)]
        for name, _, value in leading:
            sets[name] = value_of(value, {**self.variables, **sets})
        words = [field for word in raw[len(leading) :] for field in fields_of(word, self.variables)]
        return ShellCommand(words=words, sets=sets, writes=writes, certain=certain, offset=parts[0].offset)

    def _outcome(self, words: list[str], followed_by: str) -> Maybe:
        """Return whether a command succeeds, where the text decides that.

        An image that was built had its steps succeed; a command that is asked as a question may not.
        """
        if words[:1] == ["!"]:
            return _not(self._outcome(words[1:], followed_by))
        if words and words[0] in _TESTS:
            return _test([word for word in words[1:] if word not in ("]", "]]")])
        if not words or words[0] in ("true", "false", "echo") or "install" in words:
            return words[:1] != ["false"]
        return None if followed_by == "||" or self.blocks[-1].in_condition else True


def _test(words: list[str]) -> Maybe:
    for joints, combine in ((("||", "-o"), _either), (("&&", "-a"), _both)):
        if at := next((n for n, word in enumerate(words) if word in joints), None):
            return combine(_test(words[:at]), _test(words[at + 1 :]))
    if words[:1] == ["!"]:
        return _not(_test(words[1:]))
    if any("$" in word for word in words):
        return None

    match words:
        case [left, "=" | "==" | "!=" as operator, right]:
            return fnmatchcase(left, right) == (operator != "!=")
        case [left, "-eq" | "-ne" | "-lt" | "-le" | "-gt" | "-ge" as operator, right] if re.fullmatch(
            r"[0-9]{1,9} [0-9]{1,9}", f"{left} {right}"
        ):
            a = int(left)
            b = int(right)
            return {"-eq": a == b, "-ne": a != b, "-lt": a < b, "-le": a <= b, "-gt": a > b}.get(
                operator, a >= b
            )
        case ["-n" | "-z" as operator, value]:
            return bool(value) == (operator == "-n")
        case [] | [_]:
            return any(words)
    return None
