"""Counting a file's GPU code by target, and by the set of targets that each fatbin holds."""

from collections.abc import Iterable

from envlock.binaries import elf
from envlock.binaries.contents import CodeKind, FatbinGroup, Target
from envlock.binaries.fatbin import CUBIN, LTO, PTX, Fatbin, FatbinEntry
from envlock.binaries.modules import HEAD, Module, arch_of, is_blank, toolkit_of
from envlock.binaries.window import Corrupt
from envlock.model.archs import Arch, GpuCode
from envlock.model.versions import Dotted

_KINDS: dict[int, CodeKind] = {CUBIN: "sass", PTX: "ptx", LTO: "lto"}
_MAX_ITEMS = 500_000
_MAX_GROUPS = 1000
_SAMPLES = 8
_LARGEST_BLANK = 2**13
_FAR_NOTE = 2**21

# Kind, arch, its letter, and for PTX the version.
_Mark = tuple[int, int, str, tuple[int, int] | None]


class _Group:
    """Of many fatbins a few are kept to look inside: the smallest entry of each."""

    def __init__(self) -> None:
        self.fatbins = self.size = 0
        self.samples: list[tuple[Fatbin, FatbinEntry]] = []
        self.cuda: Dotted | None = None

    def add(self, fatbin: Fatbin) -> None:
        self.fatbins += 1
        self.size += fatbin.window.size
        if len(self.samples) < _SAMPLES and (known := [e for e in fatbin.entries if e.kind in (CUBIN, PTX)]):
            entry = min(known, key=lambda entry: (entry.kind != CUBIN, entry.module_size))
            self.samples.append((fatbin._replace(entries=[]), entry))

    def is_blank(self) -> bool:
        if len(self.samples) < self.fatbins or any(e.module_size > _LARGEST_BLANK for _, e in self.samples):
            return False
        modules = (_peek(*sample, _LARGEST_BLANK) for sample in self.samples)
        return all(module is not None and is_blank(module) for module in modules)

    def toolkit(self) -> Dotted | None:
        if self.cuda or not self.samples:
            return self.cuda
        sample = min(self.samples, key=lambda sample: sample[1].module_size)
        # Older cubins name it in their header; newer ones in a note that follows the symbols.
        sizes = (elf.HEADER_SIZE, HEAD, *([_FAR_NOTE] if sample[1].unpacks_fast else []))
        return next(filter(None, (toolkit_of(_peek(*sample, size) or b"") for size in sizes)), None)


class Tally:
    def __init__(self) -> None:
        self._counts: dict[_Mark, list[int]] = {}
        self._groups: dict[frozenset[_Mark], _Group] = {}
        self._items = 0

    def add_fatbins(self, fatbins: Iterable[Fatbin]) -> None:
        for fatbin in fatbins:
            self.spend(1 + len(fatbin.entries))
            marks = []
            for entry in fatbin.entries:
                isa = (entry.major, entry.minor) if entry.kind == PTX else None
                marks.append((entry.kind, entry.arch, entry.letter, isa))
                self._count(marks[-1], entry.header_size + entry.stored_size)
            if marks:
                self._group(marks).add(fatbin)

    def add_module(self, module: Module, size: int) -> None:
        arch = module.arch
        isa = module.ptx_isa
        kind = PTX if module.kind == "ptx" else CUBIN
        mark = (kind, 10 * arch.major + arch.minor, arch.kind, (isa[0], isa[1]) if isa else None)
        self._count(mark, size)
        group = self._group([mark])
        group.fatbins += 1
        group.size += size
        group.cuda = module.cuda

    def spend(self, items: int) -> None:
        self._items += items
        if self._items > _MAX_ITEMS:
            raise Corrupt(f"it has over {_MAX_ITEMS} members, fatbins and entries")

    def targets(self) -> tuple[Target, ...]:
        totals: dict[tuple[CodeKind, Arch], tuple[int, int]] = {}
        for (kind, number, letter, _), (entries, size) in self._counts.items():
            if kind in _KINDS:
                key = _KINDS[kind], arch_of(number, letter)
                before = totals.get(key, (0, 0))
                totals[key] = before[0] + entries, before[1] + size
        order = list(_KINDS.values())
        targets = (Target(*key, *total) for key, total in totals.items())
        return tuple(sorted(targets, key=lambda target: (order.index(target.kind), target.arch)))

    def groups(self) -> tuple[FatbinGroup, ...]:
        """Return the groups of fatbins, the most frequent first.

        Fatbins without a kernel are left out: nothing can fail in them.
        """
        found = (
            FatbinGroup(
                _code_of(marks, group.toolkit()),
                group.fatbins,
                group.size,
                opaque=_is_opaque({mark[0] for mark in marks}),
            )
            for marks, group in self._groups.items()
            if not group.is_blank()
        )
        return tuple(sorted(found, key=lambda group: -group.fatbins))

    def _count(self, mark: _Mark, size: int) -> None:
        if mark not in self._counts:
            if len(self._counts) == _MAX_GROUPS:
                raise Corrupt(f"it has over {_MAX_GROUPS} different targets")
            self._counts[mark] = [0, 0]
        self._counts[mark][0] += 1
        self._counts[mark][1] += size

    def _group(self, marks: Iterable[_Mark]) -> _Group:
        key = frozenset(marks)
        if key not in self._groups:
            if len(self._groups) == _MAX_GROUPS:
                raise Corrupt(f"its fatbins hold over {_MAX_GROUPS} different sets of targets")
            self._groups[key] = _Group()
        return self._groups[key]


def _is_opaque(kinds: set[int]) -> bool:
    """Say whether a fatbin holds code that cannot be judged.

    LTO code cannot be loaded as it is, so beside a cubin or PTX it changes nothing.
    """
    return not kinds & {CUBIN, PTX} or not kinds <= _KINDS.keys()


def _code_of(marks: frozenset[_Mark], cuda: Dotted | None) -> GpuCode:
    sass, ptx = (
        tuple(sorted({arch_of(number, letter) for kind, number, letter, _ in marks if kind == wanted}))
        for wanted in (CUBIN, PTX)
    )
    isa = max((mark[3] for mark in marks if mark[3]), default=None)
    return GpuCode(sass=sass, ptx=ptx, cuda=cuda, ptx_isa=Dotted("{}.{}".format(*isa)) if isa else None)


def _peek(fatbin: Fatbin, entry: FatbinEntry, limit: int) -> bytes | None:
    start = fatbin.peek(entry, limit)
    if start is not None and entry.kind == CUBIN and not start.startswith(elf.MAGIC):
        raise Corrupt("an entry of a fatbin is not the cubin that its header announces")
    return start
