"""One file, of any kind that can hold GPU code."""

from collections.abc import Iterator

from envlock.binaries import elf, fatbin, host_code
from envlock.binaries.contents import Binary, FatbinGroup
from envlock.binaries.linking import read_linking
from envlock.binaries.modules import read_cubin, read_ptx
from envlock.binaries.tally import Tally
from envlock.binaries.window import Corrupt, Window

_ARCHIVE = b"!<arch>\n"
_MEMBER_HEADER = 60


def may_hold_code(name: str, start: bytes) -> bool:
    """Say from a file's first bytes whether to read on."""
    return start.startswith((elf.MAGIC, fatbin.MAGIC, _ARCHIVE)) or name.endswith(".ptx")


def read_binary(window: Window, path: str) -> Binary | None:
    """Read the GPU code in one file, or return None for a file of another kind. Raises `Corrupt`."""
    start = window.head(elf.HEADER_SIZE)
    tally = Tally()
    binary = Binary(host_code.printable(path), "elf", window.size)
    if start.startswith(elf.MAGIC):
        header = elf.parse_header(start)
        return _read_elf(binary, elf.Elf(window, header)) if header else binary
    if start.startswith(_ARCHIVE):
        return _read_archive(binary._replace(kind="archive"), window)
    if start.startswith(fatbin.MAGIC):
        tally.add_fatbins(fatbin.read_fatbins(window))
        return _with_code(binary._replace(kind="fatbin"), tally)
    if module := read_ptx(window):
        tally.add_module(module, window.size)
        return _with_code(binary._replace(kind="ptx"), tally)
    return None


def _with_code(binary: Binary, tally: Tally) -> Binary:
    return _with_groups(binary._replace(targets=tally.targets()), tally.groups())


def _with_groups(binary: Binary, groups: tuple[FatbinGroup, ...]) -> Binary:
    return binary._replace(
        groups=groups,
        cuda=max(filter(None, (group.code.cuda for group in groups)), default=None),
        ptx_isa=max(filter(None, (group.code.ptx_isa for group in groups)), default=None),
    )


def _read_elf(binary: Binary, file: elf.Elf) -> Binary:
    tally = Tally()
    _add_code(file, tally)
    binary = _with_code(binary, tally)
    if file.header.machine == elf.CUDA_MACHINE:
        return binary._replace(kind="cubin")
    if file.is_object:
        binary = binary._replace(kind="object")
    elif binary.groups:
        binary = _with_relinking(binary, file)
    else:
        binary = _with_embedded(binary, file)

    soname, needed, _ = read_linking(file.window)
    shared_runtime = any(name.startswith("libcudart") for name in (soname or "", *needed))
    votes = host_code.string_abi_votes(file)
    return binary._replace(
        machine=elf.MACHINES.get(file.header.machine),
        needed=needed,
        cuda_libraries=tuple(filter(host_code.is_cuda_library, needed)),
        static_runtime=not shared_runtime and host_code.has_static_runtime(file),
        cxx11_abi=votes > 0 if votes else None,
    )


def _add_code(file: elf.Elf, tally: Tally) -> None:
    """Count the GPU code in the sections that cuobjdump reads.

    Relocatable code counts only until it is linked.
    """
    if file.header.machine == elf.CUDA_MACHINE:
        tally.add_module(read_cubin(file), file.window.size)
        return
    for section in file.named(".nv_fatbin") or file.named("__nv_relfatbin"):
        tally.add_fatbins(fatbin.read_fatbins(section))


def _with_relinking(binary: Binary, file: elf.Elf) -> Binary:
    """Add the PTX of a file's separately compiled parts to its linked fatbin.

    Separately compiled code is linked into one fatbin of cubins; the driver can relink it from PTX.
    """
    parts = Tally()
    for section in file.named("__nv_relfatbin"):
        parts.add_fatbins(fatbin.read_fatbins(section))
    codes = [group.code for group in parts.groups()]
    shared_ptx = set.intersection(*(set(code.ptx) for code in codes)) if codes else set()
    linked = [g for g in binary.groups if not g.code.ptx and any(g.code.sass == c.sass for c in codes)]
    if not shared_ptx or sum(group.fatbins for group in linked) != 1:
        return binary
    isa = max(code.ptx_isa for code in codes if code.ptx_isa)
    relinked = linked[0]._replace(code=linked[0].code._replace(ptx=tuple(sorted(shared_ptx)), ptx_isa=isa))
    return _with_groups(binary, tuple(relinked if group is linked[0] else group for group in binary.groups))


def _with_embedded(binary: Binary, file: elf.Elf) -> Binary:
    """Add the fatbins that lie among a file's data.

    A program that loads its modules itself, as cuFFT does, keeps them among its data.
    """
    tally = Tally()
    for section in host_code.data_sections(file):
        tally.add_fatbins(fatbin.find_fatbins(section))
    found = _with_code(binary._replace(embedded=bool(file.sections)), tally)
    return found if found.groups else binary


def _read_archive(binary: Binary, window: Window) -> Binary:
    tally = Tally()
    votes = 0
    for member in _members(window):
        tally.spend(4)
        start = member.head(elf.HEADER_SIZE)
        if start.startswith(fatbin.MAGIC):
            tally.add_fatbins(fatbin.read_fatbins(member))
        elif start.startswith(elf.MAGIC) and (header := elf.parse_header(start)):
            file = elf.Elf(member, header)
            _add_code(file, tally)
            votes += host_code.string_abi_votes(file)
            binary = binary._replace(machine=binary.machine or elf.MACHINES.get(header.machine))
    return _with_code(binary._replace(cxx11_abi=votes > 0 if votes else None), tally)


def _members(archive: Window) -> Iterator[Window]:
    offset = len(_ARCHIVE)
    what = "a member of the archive"
    while offset < archive.size:
        header = archive.read(offset, _MEMBER_HEADER, what)
        if not header.endswith(b"`\n") or not header[48:58].strip().isdigit():
            raise Corrupt(f"{what} does not start where one should")
        member = archive.part(offset + _MEMBER_HEADER, int(header[48:58]), what)
        if header.startswith(b"/ "):
            _check_index(member, archive.size)
        yield member
        offset += _MEMBER_HEADER + member.size + member.size % 2


def _check_index(index: Window, size: int) -> None:
    """Raise `Corrupt` if a static library is cut short.

    Only the symbol index shows that an archive was cut between two members.
    """
    symbols = int.from_bytes(index.head(4))
    if symbols and int.from_bytes(index.read(4 * symbols, 4, "the archive's index")) >= size:
        raise Corrupt("a member of the archive runs past the end")
