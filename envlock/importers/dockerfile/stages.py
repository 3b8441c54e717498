"""A Dockerfile, followed stage by stage as a build with its default arguments would."""

import posixpath
import re
import shlex
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from envlock.fleet.pasted.values import platform_of
from envlock.importers.bases import start_from
from envlock.importers.dockerfile import context
from envlock.importers.dockerfile.arguments import hide_arguments, without_secret
from envlock.importers.dockerfile.carry import carry, carry_copy, carry_variable, json_words, uses_private
from envlock.importers.dockerfile.syntax import Instruction, instructions
from envlock.importers.programs.call import ARCH_LIST, note_arch_list
from envlock.importers.programs.scripts import read_script, text_origin
from envlock.importers.reading import Clue, Reading, Scope, Text, untold
from envlock.importers.shell.expansion import value_of
from envlock.importers.shell.words import raw_words
from envlock.model.assignments import assignments
from envlock.model.direct import ARCHIVES
from envlock.model.errors import InputError, suggest
from envlock.model.secrets import holds_secret, is_secret_name, may_be_secret

# A whole Python environment, and not a file or a package from inside one.
_ENVIRONMENT = re.compile(
    r"(?:^|/)(?:[^/]*(?:env|conda|mamba|forge)[^/]*|envs/[^/]+|(?:site|dist)-packages|python[0-9.]*|\.local)[/.*]*$"
    r"|^/(?:usr(?:/local)?(?:/lib)?|opt|root)?/?$"
)
# The flags of COPY and ADD that image.copy lacks, each with what to do instead.
_COPY_FLAGS = {
    "chown": "copied files belong to root; to let the user write there, add a chown to image.steps",
    "chmod": "copied files keep only whether they are executable; add a chmod to image.steps",
    "exclude": "name those files in .dockerignore",
    "parents": "give each file its whole path in image.copy",
}


class BuildOptions(NamedTuple):
    """As `docker build` takes them."""

    arguments: Mapping[str, str] = {}
    target: str | None = None
    context: Path | None = None


def read_dockerfile(scope: Scope, file: Text, options: BuildOptions) -> Reading:
    steps = list(instructions(file.text))
    sources = [
        w for s in steps if s.keyword in ("COPY", "ADD") and not s.flag("from") for w in s.text.split()[:-1]
    ]
    contexts = [options.context] if options.context else context.likely_contexts(Path(file.name), sources)
    build = _Build(scope, file.name, options, contexts)
    for step in steps:
        build.take(step)

    if build.stage is None:
        raise InputError("it has no FROM line", "name a Dockerfile", file=file.name)
    if options.target and options.target.lower() not in build.stages:
        names = [name for name in build.stages if not name.isdigit()]
        raise InputError(
            f"it has no stage {options.target!r}", suggest(options.target, names), file=file.name
        )

    stage = build.stages[options.target.lower()] if options.target else build.stage
    hide_arguments(stage.reading, options.arguments)
    return stage.reading


class _Build:
    def __init__(self, empty: Scope, name: str, options: BuildOptions, contexts: list[Path]) -> None:
        self.empty = empty
        self.name = name
        self.given = options.arguments
        self.contexts = contexts
        arch = empty.platform.removeprefix("linux/")
        self.globals = {"TARGETPLATFORM": empty.platform, "TARGETARCH": arch, "TARGETOS": "linux"}
        self.globals |= {"BUILDPLATFORM": empty.platform, "BUILDARCH": arch, "TARGETVARIANT": ""}
        self.stages: dict[str, Scope] = {}
        self.count = 0
        self.stage: Scope | None = None

    def take(self, step: Instruction) -> None:
        stage = self.stage
        origin = f"{self.name}:{step.line_at()}"
        if step.keyword == "FROM":
            self._from(step, origin)
        elif step.keyword == "ARG":
            self._arg(step, origin)
        elif stage and step.keyword == "ENV":
            _env(stage, step, self.name)
        elif stage and step.keyword == "WORKDIR":
            stage.folder = stage.path(value_of(step.text.strip(), stage.variables))
            carry(stage, step, origin)
        elif stage and step.keyword in ("COPY", "ADD"):
            self._copy(stage, step, origin)
        elif stage and step.keyword == "RUN":
            self._run(stage, step, origin)
        elif stage:
            carry(stage, step, origin)

    def _from(self, step: Instruction, origin: str) -> None:
        words = [value_of(word, self.globals) for word in raw_words(step.text)] or [""]
        parent = self.stages.get(words[0].lower())
        stage = _forked(parent or replace(self.empty, folder="/", opener=context.nothing))
        if platform := platform_of(value_of(step.flag("platform") or "", self.globals)):
            stage.platform = platform
            if "$" not in (step.flag("platform") or ""):
                stage.reading.clues["platform"] = Clue(platform, origin)
        if not parent and words[0] != "scratch":
            start_from(stage, words[0], origin)

        self.stage = self.stages[str(self.count)] = stage
        self.count += 1
        if len(words) > 2 and words[1].lower() == "as":
            self.stages[words[2].lower()] = stage

    def _arg(self, step: Instruction, origin: str) -> None:
        variables = self.stage.variables if self.stage else self.globals
        for word in raw_words(step.text):
            name, has_default, default = word.partition("=")
            if word.startswith("#"):
                return
            value = self.globals.get(name)
            if name in self.given:
                value = self.given[name]
            elif has_default:
                value = value_of(default, variables)

            # An ARG before the first FROM belongs to no stage, and each stage starts from `empty`.
            scope = self.stage or self.empty
            is_secret = is_secret_name(name) or holds_secret(value or "")
            if name in self.given or is_secret or uses_private(scope, default):
                scope.private.add(name)

            if self.stage and value is None:
                variables.setdefault(name, "")
            elif value is not None:
                variables[name] = without_secret(name, value)
                if self.stage and name == ARCH_LIST:
                    note_arch_list(self.stage, value, origin)

    def _copy(self, stage: Scope, step: Instruction, origin: str) -> None:
        words = json_words(step.text) or raw_words(step.text)
        *sources, last = [value_of(word, stage.variables) for word in words] or [""]
        target = stage.path(last)
        for heredoc in step.heredocs:
            text = Text(self.name, "\n" * (heredoc.line - 1) + heredoc.body)
            path = posixpath.join(target, heredoc.name) if last.endswith("/") else target
            stage.opener = context.written(stage.opener, path, text)

        self._bring(stage, step.flag("from"), sources, target, origin)
        if step.flag("from") or step.heredocs:
            stage.reading.leave_out(
                f"{step.keyword} to {target}", origin, "it does not come from the team's own files"
            )
        else:
            _name_copy_flags(stage, step, sources, origin)
            into_folder = last.endswith(("/", ".")) or len(sources) > 1
            carry_copy(
                stage, self.contexts[0], sources, f"{target.rstrip('/')}/" if into_folder else target, origin
            )

    def _bring(
        self, stage: Scope, source_stage: str | None, sources: list[str], target: str, origin: str
    ) -> None:
        if not source_stage:
            stage.opener = context.copied(stage.opener, self.contexts, sources, target)
        elif other := self.stages.get(value_of(source_stage, self.globals).lower()):
            stage.opener = context.carried(stage.opener, other.opener, sources, target)
            _take_from(stage, other, sources, origin)
        elif any(_ENVIRONMENT.search(source) for source in sources):
            stage.reading.cannot_read(
                f"--from={source_stage}", origin, "files of another image are copied in"
            )

    def _run(self, stage: Scope, step: Instruction, origin: str) -> None:
        kept = dict(stage.variables), stage.folder
        opener = stage.opener
        for flag, value in step.flags:
            mount = assignments(value_of(value, stage.variables).split(","))
            if flag == "mount" and mount.get("type", "bind") == "bind":
                target = stage.path(mount.get("target") or mount.get("dst") or mount.get("destination") or "")
                self._bring(
                    stage, mount.get("from"), [mount.get("source") or mount.get("src") or "/"], target, origin
                )

        script = shlex.join(words) if (words := json_words(step.text)) else step.text
        other_work = read_script(stage, script, lambda offset: f"{self.name}:{step.line_at(offset)}")

        saved = re.fullmatch(r"\s*cat\s*>\s*(\S+)\s*", step.text)
        for heredoc in step.heredocs:
            if saved:
                path = stage.path(value_of(saved[1], stage.variables))
                stage.changed[:] = [each for each in stage.changed if each != path]
                opener = context.written(
                    opener, path, Text(self.name, "\n" * (heredoc.line - 1) + heredoc.body)
                )
            elif re.fullmatch(r"\s*(?:\S*/)?(?:(?:ba|z|da)?sh\b[-\w ]*)?\s*", step.text):
                lines = text_origin(self.name, heredoc.body, heredoc.line)
                other_work += read_script(stage, heredoc.body, lines)
            elif re.search(r"\binstall\b|torch==", heredoc.body):
                stage.reading.cannot_read(f"<<{heredoc.name}", origin, "this heredoc is not a shell script")

        stage.reading.leave_out_work(f"RUN on line {step.line_at()}", other_work, origin)
        stage.variables, stage.folder = kept
        stage.opener = opener


def _name_copy_flags(stage: Scope, step: Instruction, sources: list[str], origin: str) -> None:
    what = f"{step.keyword} on line {step.line_at()}"
    for flag, _ in step.flags:
        if flag in _COPY_FLAGS:
            stage.reading.leave_out(f"--{flag} of {what}", origin, _COPY_FLAGS[flag])
    if step.keyword == "ADD" and any(source.endswith((*ARCHIVES, ".tar")) for source in sources):
        why = "image.copy does not unpack archives; add a tar command to image.steps"
        stage.reading.leave_out(f"the unpacking of {what}", origin, why)


def _forked(scope: Scope) -> Scope:
    own = ("reading", "variables", "changed", "configured", "environments", "private")
    return replace(scope, **{name: deepcopy(getattr(scope, name)) for name in own})


def _env(stage: Scope, step: Instruction, name: str) -> None:
    words = raw_words(step.text)
    if words and "=" not in words[0]:
        words = [f"{words[0]}={step.text.strip().removeprefix(words[0]).strip()}"]

    # All the values of one ENV are expanded before any of them is set.
    values = {}
    private = set()
    for key, _, text in (word.partition("=") for word in words):
        value = value_of(text, stage.variables)
        values[key] = without_secret(key, value)
        if uses_private(stage, text) or may_be_secret(key, value):
            private.add(key)
    stage.variables.update(values)
    stage.private = (stage.private - values.keys()) | private

    for key, value in values.items():
        carry_variable(stage, key, value, f"{name}:{step.line_at()}")
    if ARCH_LIST in values:
        note_arch_list(stage, values[ARCH_LIST], f"{name}:{step.line_at(step.text.find(ARCH_LIST))}")


def _take_from(stage: Scope, other: Scope, sources: list[str], origin: str) -> None:
    """Take the arch list of a stage that is copied from, and its packages if its environment is copied."""
    ours = stage.reading
    theirs = other.reading
    if arch_list := theirs.clues.get("arch_list"):
        own = ours.clues.setdefault("arch_list", arch_list)
        if own.value and own.value != arch_list.value:
            why = f"the stages differ: `{own.value}` at {own.origin}, and another at {arch_list.origin}"
            ours.clues["arch_list"] = untold(origin, why)

    folders = [posixpath.normpath("/" + source.lstrip("/")) for source in sources]
    holds_one = any(f"{made}/".startswith(f"{folder}/") for made in other.environments for folder in folders)
    if holds_one or any(_ENVIRONMENT.search(folder) for folder in folders):
        ours.clues.update({k: clue for k, clue in theirs.clues.items() if k in ("torch", "suffix", "python")})
        ours.packages.update(theirs.packages)
        ours.extensions.update(theirs.extensions)
        ours.python_lists.update(theirs.python_lists)
        ours.project = ours.project or theirs.project
        ours.extras += theirs.extras
        ours.files |= theirs.files
        ours.left_out += theirs.left_out
        ours.unread += theirs.unread
        stage.fresh = stage.fresh and other.fresh
    elif "torch" not in ours.clues and theirs.value("torch"):
        why = f"{theirs.value('torch')} is installed only in another stage, at {theirs.clues['torch'].origin}"
        ours.clues["torch"] = untold(origin, why)
