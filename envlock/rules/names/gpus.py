"""From what people call a GPU to what it is."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from typing import TYPE_CHECKING

from envlock.model.archs import Arch
from envlock.model.errors import InputError
from envlock.model.facts import Facts
from envlock.model.hardware import Gpu, Host, parse_platform
from envlock.model.tables.stack import CloudInstance

if TYPE_CHECKING:
    from envlock.lockfile.document import Document

_OTHER_VENDORS = {
    "AMD": r"\b(?:amd|radeon|instinct|rocm|mi ?\d{2,3}[ax]?|gfx\d+\w*|rx ?\d{3,4})\b",
    "Intel": r"\b(?:intel|gaudi\d?|habana|arc|ponte vecchio)\b",
    "Google": r"\btpu",
    "Amazon": r"\b(?:trainium|inferentia|trn\d|inf\d)",
    "Apple": r"\bapple\b",
    "Huawei": r"\b(?:ascend|huawei)\b",
}
# Words that tell no generation from another: makers, memory, form factors, counts, MIG and vGPU slices.
_NOISE = (
    r"nvidia|geforce|tesla|grid|hgx|dgx|gpu|generation|with|design|edition|mig|shared|pcie?|sxm\d?|nvl\d*"
    r"|hbm\w*|\d+gi?b?|\dx|x\d|\d{1,2}[abcq]|gb"
)
# What people add to a name or get wrong in it. These are dropped only from a name that matches nothing.
_LOOSE = (
    r"rtx|gtx|quadro|mobile|notebook|laptop|max|q|tensor|core|graphics|cards?|gpus|founders|fe|oc|gaming"
    r"|asus|msi|gigabyte|zotac|evga|pny|lovelace|superchip|grace|spark|[dsx]|[1-9][0-9]?"
)


def _words(name: str) -> list[str]:
    text = re.sub(r"(?<=\d) +gb\b", "gb", name.lower())
    text = re.sub(r"\b(rtx|gtx|gt)(?=a?\d)|(?<=\d)(?=ti\b|super\b|ada\b|nvl|sxm|pcie)", r"\1 ", text)
    if "grid" in text:
        text = re.sub(r"(?<=\d)[dxp]{1,2}(?=-)", "", text)
    return [word for word in re.findall(r"[a-z0-9]+", text) if not re.fullmatch(_NOISE, word)]


def _compact(name: str) -> str:
    return re.sub(r"[^a-z0-9]", "", name.lower()).removeprefix("nvidia")


def candidates(text: str, facts: Facts) -> Sequence[Gpu]:
    """Return the catalog's GPUs that a name can mean: those that match it exactly, else all that hold its
    words.
    """
    if text.rstrip().endswith(("...", "\u2026")):
        return [gpu for gpu in facts.gpus if _compact(gpu.name).startswith(_compact(text))]
    words = _words(text)
    telling = [word for word in words if re.search(r"\d|titan|jetson|orin|xavier|thor|spark", word)]
    if not telling:
        return ()
    clue = re.sub(r"^\D*(\d+).*", r"\1", telling[0])
    letters = set("".join(words))
    named = [(gpu, _words(gpu.name)) for gpu in facts.gpus_named(clue) if letters <= set(gpu.name.lower())]
    same = [gpu for gpu, own in named if "".join(own) == "".join(words)]
    return same or [gpu for gpu, own in named if set(words) <= set(own)]


def _loosely(text: str, facts: Facts) -> Sequence[Gpu]:
    """Return the GPUs that match by their model alone. A generation in the name must be the GPU's."""
    words = _words(re.sub(r"(?i)\b\d+ ?x(?=[a-z])|(?<=\d\d)(?=[ds]\b)|\ba(?=\d{4} ada)", " ", text))
    names = {known.name.lower() for known in facts.generations.values()} & set(words)
    model = [word for word in words if word not in names and not re.fullmatch(_LOOSE, word)]
    meant = {arch for arch, known in facts.generations.items() if known.name.lower() in names}
    return [gpu for gpu in candidates(" ".join(model), facts) if not names or gpu.capability in meant]


def find_gpu(text: str, facts: Facts) -> Gpu:
    """Find a GPU by a short name, nvidia-smi's name, a capability or a cloud instance type.

    The name stays as typed.
    """
    name = " ".join(text.split())[:200]
    arch = Arch.match(name)
    if arch and (not name.isdigit() or arch in facts.generations):
        return _of_capability(name, arch.capability, facts)
    # These signs are in no GPU's own name, and the search among those is the slower one.
    if ("." in name or "_" in name) and (gpu := _of_instance(name, facts)):
        return gpu
    if matches := candidates(name, facts):
        return _merged(name, matches)

    for vendor, pattern in _OTHER_VENDORS.items():
        if re.search(pattern, name.lower()):
            return Gpu(name, vendor=vendor)
    named = [arch for arch, known in facts.generations.items() if known.name.lower() == name.lower()]
    if len(named) == 1:
        return _of_capability(name, named[0], facts)
    return _of_instance(name, facts) or _merged(name, _loosely(name, facts) or [Gpu(name)])


def _merged(name: str, matches: Sequence[Gpu]) -> Gpu:
    capabilities = {gpu.capability for gpu in matches}
    platforms = {gpu.platform for gpu in matches}
    if len(capabilities) > 1:
        return Gpu(name)
    brands = {brand for gpu in matches for brand in gpu.brands}
    platform = platforms.pop() if len(platforms) == 1 else None
    return Gpu(name=name, capability=capabilities.pop(), brands=tuple(sorted(brands)), platform=platform)


def _of_capability(name: str, capability: Arch, facts: Facts) -> Gpu:
    brands = {brand for gpu in facts.gpus if gpu.capability == capability for brand in gpu.brands}
    return Gpu(name, capability, tuple(sorted(brands)))


def _of_instance(name: str, facts: Facts) -> Gpu | None:
    wanted = re.sub(r"^(?:standard_|ml\.)", "", name.lower())
    for row in facts.table(CloudInstance):
        kind, _, pattern = row.instance.partition("regex:")
        if re.fullmatch(pattern, wanted, re.I) if pattern else wanted in (kind, kind.split(".")[0]):
            gpu = _merged(name, candidates(row.gpu, facts) or [Gpu(name)])
            return gpu._replace(platform=parse_platform(row.cpu_arch) if row.cpu_arch else None)
    return None


def unknown_gpu(text: str, facts: Facts) -> InputError:
    """Return the error for a name that says too little, with the nearest names that would do."""
    if spanned := {gpu.capability: gpu.name for gpu in reversed(candidates(text, facts))}:
        names = " or ".join(f'"{name}"' for name in list(spanned.values())[:3])
        return InputError(f"{text!r} names GPUs of several generations", f"write {names}, or a capability")
    short = {" ".join(_words(gpu.name)).upper() for gpu in facts.gpus if gpu.capability}
    short |= {row.instance.upper() for row in facts.table(CloudInstance)}
    near = get_close_matches(" ".join(_words(text)).upper() or text.upper(), sorted(short), n=2, cutoff=0.5)
    guess = "did you mean " + " or ".join(f'"{name}"' for name in near) + "? Or " if near else ""
    return InputError(f"unknown GPU {text!r}", f'{guess}give its compute capability, such as "8.6"')


def hosts_of(document: "Document", facts: Facts) -> tuple[Host, ...]:
    """Return each GPU of each pool under the pool's driver, or `InputError` for a name that says
    too little.
    """
    known: dict[str, Gpu] = {}
    hosts = []
    for number, pool in enumerate(document.spec.pools):
        for name in dict.fromkeys(pool.gpus):
            gpu = known[name] = known.get(name) or find_gpu(name, facts)
            if gpu.capability is None and gpu.vendor == "NVIDIA":
                problem = unknown_gpu(name, facts)
                raise document.invalid(("pools", number, "gpus"), problem.message, problem.fix)
            hosts.append(Host(gpu, pool.driver, pool.name))
    return tuple(hosts)
