"""The arch list for a fleet."""

from envlock.model.archs import Arch, GpuCode
from envlock.model.facts import Facts
from envlock.model.spec.build import BuildSpec
from envlock.model.stack import Stack
from envlock.rules.arch_list import expand, parser_of, rejected, torch_arch_list
from envlock.rules.code import sass_runs
from envlock.rules.toolkit import nvcc_of


def choose_arch_list(wish: BuildSpec, stack: Stack, facts: Facts) -> str | None:
    """Return the user's list with its names spelt out, else the nearest target that can be built for each
    GPU.
    """
    torch = stack.torch.version if stack.torch else None
    if text := ";".join(wish.arch_list):
        return text if rejected(text, torch, facts) else torch_arch_list(expand(text, torch, facts))
    gpus = sorted({host.gpu.capability for host in stack.hosts if host.gpu and host.gpu.capability})
    if not gpus:
        return None

    targets = _targets(stack, facts)
    sass = set()
    ptx = set()
    for gpu in gpus[:1] if wish.arch_policy == "single" else gpus:
        if fitting := [target for target in targets if sass_runs(target, gpu)]:
            sass.add(max(fitting))
        else:
            older = max((target for target in targets if target < gpu), default=gpu)
            sass.add(older)
            ptx.add(older)

    if wish.arch_policy == "future":
        ptx.add(max(sass))
    return torch_arch_list(GpuCode(tuple(sorted(sass)), tuple(ptx)))


def _targets(stack: Stack, facts: Facts) -> list[Arch]:
    """Return what both torch's parser and the nvcc accept.

    With nothing compiled, the wheel's own nvcc stands in.
    """
    torch = stack.torch
    cuda = torch.cuda if torch else None
    if stack.builds_extension:
        cuda = nvcc_of(stack)
    toolkit = facts.toolkits.get(cuda.series) if cuda else None
    accepted = map(Arch.parse, parser_of(torch.version if torch else None, facts).values)
    return [arch for arch in accepted if not arch.kind and (toolkit is None or arch in toolkit.targets)]
