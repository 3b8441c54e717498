"""Rows of values: `nvidia-smi --query-gpu`, with or without its header, and a CSV inventory of hosts."""

import csv
import re
from collections.abc import Iterator
from typing import NamedTuple

from envlock.fleet.environment import torch_among
from envlock.fleet.pasted.values import driver_in, is_gpu_name, one_line, platform_of, whole_number
from envlock.model.archs import Arch
from envlock.model.errors import InputError
from envlock.model.findings import Finding, note
from envlock.model.snapshot import Route, Snapshot, SnapshotGpu
from envlock.model.versions import Dotted, parse_driver

MAX_GPUS_A_HOST = 1024
_COLUMNS = {
    "host": "host hostname node nodename server machine",
    "gpu": "gpu gpus gpuname gpumodel gputype gpuproduct model product productname",
    "name": "name",
    "driver": "driver driverversion nvidiadriver nvidiadriverversion gpudriver kmdversion",
    "capability": "computecap computecapability capability",
    "count": "gpucount numgpus",
    "memory": "memorytotal memorytotalmib",
    "mig": "migmodecurrent mig",
    "pool": "pool",
    "platform": "platform",
    "image": "image",
    "torch": "torch torchversion pytorch",
}
_KEYS = {title: key for key, titles in _COLUMNS.items() for title in titles.split()}
_ABSENT = re.compile(r"\[.*\]|n/?a|none|null|unknown|[-?]*", re.IGNORECASE)

Row = dict[str, str]


class _Header(NamedTuple):
    """`is_query`: nvidia-smi printed it, so other output may follow its rows. An inventory is all rows."""

    delimiter: str
    keys: list[str]
    is_query: bool


def tables_in(lines: list[str]) -> Iterator[Snapshot]:
    """Yield the hosts under each header.

    Without a host column, the rows of one driver are one host's GPUs.
    """
    headers = [(n, header) for n, line in enumerate(lines) if (header := _header(line))]
    ends = [n for n, _ in headers[1:]] + [len(lines)]
    for (start, header), end in zip(headers, ends, strict=False):
        hosts: dict[object, Snapshot] = {}
        for number, row in _rows(lines[start + 1 : end], header, start + 1):
            try:
                _add_row(hosts, row, None if header.is_query else "inventory")
            except InputError as problem:
                raise InputError(problem.message, problem.fix, line=number) from None
        yield from hosts.values()


def _header(line: str) -> _Header | None:
    if not re.search(r"(?i)name|gpu|driver|model|product|compute", line) or re.search(
        r"--|: |[<>|]|[.!]$", line
    ):
        return None

    delimiter = max(",;\t", key=line.count)
    cells = [cell.strip(' "') for cell in line.split(delimiter)]
    titles = [re.sub(r"\(.*\)|[\W_]", "", cell.lower()) for cell in cells]
    keys = _keys(titles)
    has_values = any(driver_in(cell) or (is_gpu_name(cell) and re.search(r"\d", cell)) for cell in cells)
    if has_values or not {"gpu", "driver"} & set(keys) or {"pid", "retiredpagesaddress"} & set(titles):
        return None

    is_query = bool({"name", "gpu_name", "driver_version"} & set(cells)) and not {
        "host",
        "gpu",
        "node",
    } & set(titles)
    if sum(map(bool, keys)) < 2 and not is_query:
        return None
    if repeated := [
        title for title, key in zip(titles, keys, strict=True) if key and titles.count(title) > 1
    ]:
        raise InputError(f"the column {repeated[0]!r} is there twice", "remove or rename one")
    return _Header(delimiter, keys, is_query and ("host" not in keys or ", " in line))


def _keys(titles: list[str]) -> list[str]:
    keys = [_KEYS.get(title, "") for title in titles]
    has_model = "gpu" in keys
    for n, title in enumerate(titles):
        # Beside a model column, `gpus` or `count` is how many; nvidia-smi's own `count` repeats on every row.
        if (title == "gpus" and keys.count("gpu") > 1) or (title == "count" and has_model):
            keys[n] = "count"
        elif title == "name":
            if not has_model:
                keys[n] = "gpu"
            else:
                keys[n] = "" if "host" in keys else "host"
    return keys


def _rows(lines: list[str], header: _Header, above: int) -> Iterator[tuple[int, Row]]:
    reader = csv.reader((line + "\n" for line in lines), delimiter=header.delimiter, skipinitialspace=True)
    keys = header.keys
    try:
        for cells in reader:
            if any("\n" in cell and header.delimiter in cell.partition("\n")[2] for cell in cells):
                message = "a quote is not closed, and swallows the rows after it"
                raise InputError(message, "close it, or remove it", line=above + reader.line_num)
            if not "".join(cells).strip() or re.match(r"(?i)#|(?:grand )?totals?\b", cells[0]):
                continue
            pairs = [(key, one_line(cell)) for key, cell in zip(keys, cells, strict=False) if key]
            row = {key: cell for key, cell in reversed(pairs) if not _ABSENT.fullmatch(cell)}
            if header.is_query and not _is_query_row(row, len(cells) == len(keys)):
                return
            nameless = "host" in keys and "host" not in row and not header.is_query
            if nameless or "".join(cells[len(keys) :]).strip():
                message = "the row has no host" if len(cells) <= len(keys) else "the row has too many cells"
                fix = "give each row a host and the header's columns; quote cells that hold the separator"
                raise InputError(message, fix, line=above + reader.line_num)
            yield above + reader.line_num, row
    except csv.Error as problem:
        raise InputError(f"not valid CSV: {problem}", line=above + reader.line_num) from None


def _is_query_row(row: Row, complete: bool) -> bool:
    """Say whether a row still belongs to nvidia-smi's table.

    nvidia-smi's rows end where the prompt or the next program's output begins.
    """
    return complete and (is_gpu_name(row.get("gpu", "")) or bool(driver_in(row.get("driver", ""))))


def _add_row(hosts: dict[object, Snapshot], row: Row, route: Route | None) -> None:
    name = row.get("host")
    driver = parse_driver(row["driver"].replace(",", ".")) if "driver" in row else None
    known = hosts.get(name or driver) or Snapshot(host=name, route=route)
    if driver and known.driver and driver != known.driver:
        message = f"{name} is given two drivers, {known.driver} and {driver}"
        raise InputError(message, "a host has one driver: correct one of its rows")

    hosts[name or driver] = known._replace(
        driver=driver or known.driver,
        gpus=known.gpus + _gpus(row),
        pool=row.get("pool", known.pool),
        image=row.get("image", known.image),
        platform=platform_of(row.get("platform", "")) or known.platform,
        torch=torch_among({}, row.get("torch")) or known.torch,
    )


def _gpus(row: Row) -> tuple[SnapshotGpu, ...]:
    capability = row.get("capability", "").replace(",", ".")
    # A spreadsheet saves 8.0 as 8, and 12.0 as 12.
    arch = Arch.match(
        f"{capability}.0"
        if capability.isdigit() and len(capability) < 3 and int(capability) < 20
        else capability
    )
    if capability and not arch:
        raise InputError(f"{capability!r} is not a compute capability", 'use a form such as "8.6"')

    gpus: list[SnapshotGpu] = []
    for item in filter(None, re.split(r" ?[,;] ?| \+ ", row.get("gpu", str(arch or "")))):
        times, name = re.findall(r"(?:(\d+) ?[x\u00d7] ?)?(.+)", item)[0]
        count = whole_number(times or row.get("count", "1"))
        if count is None or count > MAX_GPUS_A_HOST:
            raise InputError(f"{times or row['count']!r} is not a number of GPUs", "write a number such as 8")
        mig = {"enabled": True, "true": True, "disabled": False, "false": False}.get(
            row.get("mig", "").lower()
        )
        gpus += [
            SnapshotGpu(
                name=name, compute_capability=arch, memory_mib=whole_number(row.get("memory", "")), mig=mig
            )
        ] * count
    return tuple(gpus)


def headless_in(lines: list[str]) -> Iterator[Snapshot]:
    """Yield the hosts in `--format=csv,noheader` output, where only a value's shape says what it is.

    A new driver is a new host.
    """
    hosts: dict[Dotted | None, list[SnapshotGpu]] = {}
    doubts: dict[Finding, None] = {}
    for line in lines:
        cells = [cell.strip(' "\t') for cell in line.split(",")]
        names = [cell for cell in cells if is_gpu_name(cell)]
        values = [cell for cell in cells if cell not in names]
        if not line or len(names) > 1 or any(cell.count(" ") > 1 and cell[0] != "[" for cell in values):
            continue
        driver = _driver_among(values, doubts)
        if names or driver:
            hosts.setdefault(driver, []).extend(_gpu_by_shape(name, values) for name in names)
    for driver, gpus in hosts.items():
        yield Snapshot(driver=driver, gpus=tuple(gpus), findings=tuple(doubts))


def _driver_among(cells: list[str], doubts: dict[Finding, None]) -> Dotted | None:
    if sure := [cell for cell in cells if re.fullmatch(r"[3-9][0-9]{2}\.[0-9]{2,3}\.[0-9]{2}", cell)]:
        return Dotted(sure[0])
    # With `nounits`, watts look like the drivers that have two parts. Power limits end in .00.
    likely = {cell for cell in cells if re.fullmatch(r"[3-9][0-9]{2}\.(?!00)[0-9]{2,3}", cell)}
    if likely and (len(likely) > 1 or not any(cell.endswith((" MiB", " W")) for cell in cells)):
        told = "was taken for the driver" if len(likely) == 1 else "could each be the driver"
        message = f"the rows have no header: {' and '.join(sorted(likely))} {told}, but may be watts"
        doubts[note("column-guessed", "driver", message, "paste it with its header: --format=csv")] = None
    return Dotted(likely.pop()) if len(likely) == 1 else None


def _gpu_by_shape(name: str, cells: list[str]) -> SnapshotGpu:
    archs = [Arch.match(cell) for cell in cells if re.fullmatch(r"1?[0-9]\.[0-9]", cell)]
    sizes = [size for size in map(whole_number, cells) if size and 4000 <= size < 10**6]
    return SnapshotGpu(name, archs[0] if len(archs) == 1 else None, max(sizes, default=None))
