"""Whether a host can use fp8, bf16 or a team's own capability, and which link says no."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from envlock.model.codec import EMPTY
from envlock.model.facts import Facts
from envlock.model.findings import Finding, Layer, error, gap
from envlock.model.hardware import Host
from envlock.model.lock import Lock
from envlock.model.spec import Spec
from envlock.model.stack import Stack
from envlock.rules.capabilities.links import Case, ImageExtras, Link, Question, links_of
from envlock.rules.capabilities.table import Capability, Own, find_capability
from envlock.rules.judge import judge

_LAYERS: Mapping[Question, Layer] = {
    "hardware": "hardware",
    "driver": "driver",
    "libraries": "libraries",
    "build": "code",
}
_COMPILERS = {"gcc", "g++", "build-essential", "clang"}


class Answer(NamedTuple):
    """`blocked_by` is the first link that says no, or else the first that cannot tell."""

    capability: str
    reply: Literal["yes", "no", "unknown"]
    blocked_by: Question | None
    links: tuple[Link, ...]

    @property
    def blocker(self) -> Link | None:
        return next((link for link in self.links if link.question == self.blocked_by), None)

    def findings(self, host: Host) -> Iterator[Finding]:
        if link := self.blocker:
            layer = _LAYERS[link.question]
            on = f" on {host.gpu.name}" if host.gpu else ""
            if self.reply == "no":
                message = f"{self.capability} is refused{on} by the {link.question}: {link.reason}"
                yield error("capability-missing", layer, message, link.fix)._replace(pool=host.pool)
            else:
                message = f"cannot tell whether {self.capability} works{on}: {link.reason}"
                yield gap("capability-unknown", layer, message, link.fix)._replace(pool=host.pool)


def required_capabilities(spec: Spec, facts: Facts) -> tuple[Capability, ...]:
    """Return those of `policy.capabilities`, whatever their spelling there.

    An unknown name is an `InputError`.
    """
    found = (find_capability(name, facts, spec.capabilities) for name in spec.policy.capabilities)
    return tuple({capability.name: capability for capability in found}.values())


def needs_compiler(spec: Spec, facts: Facts) -> bool:
    """Say whether the image must hold a C compiler and Python's headers for a required capability."""
    return any(capability.needs_compiler for capability in required_capabilities(spec, facts))


def needing_cuda_headers(spec: Spec, facts: Facts) -> tuple[str, ...]:
    """Return the required capabilities that compile against the headers in CUDA_HOME."""
    return tuple(each.name for each in required_capabilities(spec, facts) if each.needs_cuda_headers)


def has_compiler(spec: Spec, lock: Lock, facts: Facts) -> bool:
    """Say whether the image gets a C compiler and Python's headers."""
    return lock.runtime.compiler or bool(spec.build.torch_compile) or needs_compiler(spec, facts)


def contents_of(spec: Spec, stack: Stack, facts: Facts, lock: Lock | None = None) -> ImageExtras:
    compiler: bool | None = (
        needs_compiler(spec, facts)
        or bool(spec.build.torch_compile)
        or _gets_compiler(spec, lock)
        or any(package.partition("=")[0] in _COMPILERS for package in spec.image.apt)
        or (stack.base is not None and stack.base.variant == "devel")
    )
    if not compiler and (stack.base is None or spec.image.base):
        compiler = None
    locked = {name: p.version for name, p in lock.packages.items()} if lock and not lock.stack_only else None
    return ImageExtras(compiler, locked, spec.torch is False, _gets_cuda_headers(spec, stack, facts, lock))


def _gets_cuda_headers(spec: Spec, stack: Stack, facts: Facts, lock: Lock | None) -> bool | None:
    """Say whether the image has CUDA's headers. None if that depends on a base that is not known."""
    if needing_cuda_headers(spec, facts) or (lock and lock.runtime.nvcc):
        return True
    if stack.base and stack.base.variant == "devel":
        return True
    if stack.base is None or spec.image.base:
        return None
    return False


def _gets_compiler(spec: Spec, lock: Lock | None) -> bool:
    """Say whether `solve` adds a C compiler to the image.

    Until the packages are locked, torch is taken to bring Triton, for which `solve` adds a compiler.
    """
    if lock and not lock.stack_only:
        return lock.runtime.compiler
    return bool(spec.pools) and spec.build.torch_compile is None and spec.image.system == "auto"


def answer(
    name: str, stack: Stack, host: Host, facts: Facts, own: Own = EMPTY, contents: ImageExtras | None = None
) -> Answer:
    """Say whether a host can use a capability, by the four links.

    Whatever stops the stack from running on the host at all stops the capability too.
    """
    capability = find_capability(name, facts, own)
    case = Case(
        capability=capability, stack=stack, host=host, facts=facts, contents=contents or ImageExtras()
    )
    return answer_given(case, host_links(stack, host, facts))


def answer_given(case: Case, general: Iterable[Link] = ()) -> Answer:
    """Do as `answer` does, with the host's `host_links` worked out once for many capabilities."""
    links = {link.question: link for link in links_of(case)}
    for link in general:
        if links[link.question].reply != "no" and (
            link.reply == "no" or links[link.question].reply != "unknown"
        ):
            links[link.question] = link

    reply: Literal["no", "unknown"]
    for reply in ("no", "unknown"):
        if blocker := next((link for link in links.values() if link.reply == reply), None):
            return Answer(
                capability=case.capability.name,
                reply=reply,
                blocked_by=blocker.question,
                links=tuple(links.values()),
            )
    return Answer(capability=case.capability.name, reply="yes", blocked_by=None, links=tuple(links.values()))


def host_links(stack: Stack, host: Host, facts: Facts) -> tuple[Link, ...]:
    """Return what the general rules hold against the stack on this host, as links."""
    return tuple(
        Link(
            question=_question_of(finding),
            reply="unknown" if finding.undecided else "no",
            reason=finding.message,
            fix=finding.fix,
        )
        for finding in judge(stack._replace(hosts=(host,)), facts).findings
        if finding.severity == "error" or finding.undecided
    )


def _question_of(finding: Finding) -> Question:
    if finding.code in ("gpu-too-new", "gpu-dropped") or finding.layer in ("toolkit", "code"):
        return "build"
    if finding.layer in ("driver", "image"):
        return "driver"
    return "hardware" if finding.layer == "hardware" else "libraries"


def required_findings(spec: Spec, stack: Stack, facts: Facts, lock: Lock | None = None) -> Iterator[Finding]:
    """Yield what `policy.capabilities` holds against a stack, complete or partial, beyond the general rules.

    With the `lock`, a team's `min_packages` are judged too.
    """
    if not spec.policy.capabilities:
        return
    contents = contents_of(spec, stack, facts, lock)
    for capability in required_capabilities(spec, facts):
        for host in stack.hosts or (Host(),):
            yield from answer_given(
                Case(capability=capability, stack=stack, host=host, facts=facts, contents=contents)
            ).findings(host)
