"""What a log says besides its messages: CUDA's error numbers, and the GPU, driver and torch in use."""

import re
from collections.abc import Iterator
from itertools import islice

from envlock.explain.text import Passage
from envlock.model.facts import Facts
from envlock.model.hardware import Gpu, Host, Platform
from envlock.model.torch_builds import TorchBuild
from envlock.model.versions import Dotted, suffix_of_cuda
from envlock.rules.names.gpus import find_gpu
from envlock.rules.names.torch import find_build

_MOST = 50
# A number counts only beside a word of CUDA's: "error 500" alone is a web server's.
_NUMBER = r"""(?x)
    (?: [Cc][Uu][Dd][Aa] (?:\ runtime|\ driver|\ API|\ RT)? [ _]?(?i:error|err|failure|status|result)(?:_t)?
      | CUresult | CUDA\ initialization\ failure
      | cu(?:da)?[A-Z]\w{2,40}+ (?:\(0?\))? [: ]{1,3} (?:call\ )? (?i:returned|return|failed|error|err)
      | CUDA\ (?:error|call)\ (?:at|in)\ [^\n]{1,120}?\ code )
    (?i: [ :=(\#]|with|error|code|number|status|result ){0,12}+ ([0-9]{2,3}) (?![\w.]?\w)"""
_BARE_NUMBER = r"(?i)\s*(?:error\W*(?:code\W*)?)?(35|36|209|222|80[234])\W*"
_CLUES = {
    "driver": (
        r"Driver Version *: *([3-9]\d\d\.\d{1,3}(?:\.\d{1,3})?)",
        r"driver version *: *([3-9]\d\d\.\d{1,3}(?:\.\d{1,3})?)",
        r"KMD Version *: *([3-9]\d\d\.\d{1,3}(?:\.\d{1,3})?)",
    ),
    "capability": (
        r"with CUDA capability (sm_\d{2,3})",
        r"which is of (?:cuda|compute) capability (?:\(CC\) )?(\d\d?\.\d)",
        r"compute capability: (\d\d?\.\d)",
        r"your GPU has capability \((\d\d?, \d)\)",
    ),
    "gpu": (r"(?:GeForce|Tesla|Quadro|NVIDIA(?= [A-Z]{1,3} ?A?\d))(?: [\w-]{1,20}){1,5}",),
    "torch": (r"orch(?: [Vv]ersion *: *|==|-| +)([12]\.\d\d?\.\d\+(?:cu\d{3}|cpu))",),
    "release": (r"PyTorch version *: ([12]\.\d\d?\.\d)\s",),
    "torch_cuda": (r"CUDA used to build PyTorch *: (\d\d\.\d)",),
}


def error_numbers(passage: Passage) -> Iterator[tuple[str, int, int]]:
    """Yield each of CUDA's error numbers with its span."""
    if bare := re.fullmatch(_BARE_NUMBER, passage.text[:100]):
        yield bare[1], *bare.span(1)
    elif b"cu" in passage.squashed:
        yield from ((found[1], *found.span()) for found in re.finditer(_NUMBER, passage.text))


class Clues:
    """Gathered passage by passage. A log that names two drivers or two builds of torch tells of neither."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str]] = {kind: set() for kind in _CLUES}

    def read(self, passage: Passage) -> None:
        for kind, patterns in _CLUES.items():
            for pattern in patterns if len(self._seen[kind]) < _MOST else ():
                matches = islice(re.finditer(pattern, passage.text), _MOST)
                self._seen[kind].update(found[found.lastindex or 0] for found in matches)

    def _only(self, kind: str) -> str | None:
        return next(iter(self._seen[kind])) if len(self._seen[kind]) == 1 else None

    def hosts(self, facts: Facts) -> tuple[Host, ...]:
        driver = Dotted(text) if (text := self._only("driver")) else None
        named = {gpu.capability: gpu for text in sorted(self._seen["gpu"]) if (gpu := _gpu_in(text, facts))}
        stated = (find_gpu(text.replace(", ", "."), facts) for text in sorted(self._seen["capability"]))
        gpus = {gpu.capability: named.get(gpu.capability, gpu) for gpu in stated if gpu.capability} or named
        return tuple(Host(gpu, driver) for gpu in gpus.values()) or ((Host(None, driver),) if driver else ())

    def torch(self, platform: Platform, facts: Facts) -> TorchBuild | None:
        if label := self._only("torch"):
            version, _, suffix = label.partition("+")
            return find_build(Dotted(version), suffix, platform, facts)
        if (release := self._only("release")) and (cuda := self._only("torch_cuda")):
            return find_build(Dotted(release), suffix_of_cuda(Dotted(cuda)), platform, facts)
        return None


def _gpu_in(text: str, facts: Facts) -> Gpu | None:
    """Return the longest run of the first words that names a GPU."""
    words = text.split()
    found = (find_gpu(" ".join(words[:count]), facts) for count in range(len(words), 1, -1))
    return next((gpu for gpu in found if gpu.capability), None)
