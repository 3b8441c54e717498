"""The labelled values in a paste, in order, whichever program printed them.

It covers nvidia-smi (the table, -L, -q, -q -x, --version), torch's collect_env, and its look-alikes in
vLLM, detectron2, MMEngine and CuPy. Labels are anchored at the start of a line, so that the GPU names and
versions inside warnings and log lines are not taken for facts.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from envlock.fleet.pasted.values import is_gpu_name


class Field(NamedTuple):
    """`layout` tells one program's output from another's in the same paste; `number` is a GPU's index."""

    key: str
    value: str
    layout: str = "report"
    number: int | None = None


_IS = r"\s*[:=]?\s*"
_VERSION = r"(\d+\.\d[\w.+]*)"
_LABELS = {
    "torch": rf"(?:pytorch|torch) version(?: \(\w+\??\))?{_IS}{_VERSION}|pytorch{_IS}{_VERSION}(?: @|$)",
    "torch_cuda": rf"cuda used to build pytorch{_IS}{_VERSION}|cuda runtime {_VERSION}$",
    "os": r"os\b\s*:?\s+([a-z].*)",
    "gcc": rf"gcc(?: version)?\s*[: ]\s*(?:\S*gcc\S* )?(?:\(.*\) ){_VERSION}|gcc version{_IS}{_VERSION}",
    "glibc": rf"libc version{_IS}glibc-{_VERSION}",
    "python": rf"python(?: version)?{_IS}(\d\.\d+(?:\.\d+)?)\w*(?:$| ?[(|+])",
    "python_platform": rf"python platform{_IS}(\S+)",
    "machine": rf"architecture{_IS}(x86_64|aarch64)",
    "nvcc": rf"cuda runtime version{_IS}{_VERSION}|(?:nvcc{_IS})?cuda compilation tools, .*V{_VERSION}",
    "driver": rf"nvidia driver version{_IS}(\d[\d.]+)",
    "cuda_number": rf"cuda driver version{_IS}(\d{{4,5}})\b",
    "capability": rf"device \d+ compute capability{_IS}(\d+)",
}
_LABEL_PATTERNS = [(key, re.compile(pattern, re.IGNORECASE)) for key, pattern in _LABELS.items()]
_SMI_VERSION = re.compile(r"(driver|kmd|cuda umd|cuda) version\s*:?\s*(\d[\d.]*)", re.IGNORECASE)
_BANNER = re.compile(r"nvidia-smi\s*(?:version)?\s*:?\s*\d", re.IGNORECASE)
_TABLE_ROW = re.compile(
    r"\|? ?(\d{1,3}) ([A-Za-z][^|]*?)"
    r"(?: (?:On|Off|WDDM|TCC|MCDM|N/A) ?(?:\||$)|(?: On| Off| WDDM| TCC)? ?\|? ?[0-9A-Fa-f]{4,8}:\w\w:\w\w\.)"
)
_LISTED = re.compile(
    r"(?:gpu models and configuration\s*:?\s*)?"
    r"(?:gpu|device) ?(\d{1,3}(?:, ?\d{1,3})*)(?: name)?(?:\s*:\s*|\s+)"
    r"(.+?)(?: \(UUID:? (.*))?(?: \(arch=(\d+\.\d)\))?$",
    re.IGNORECASE,
)
_PACKAGE = re.compile(r"\[(?:pip3?|conda)\] ?([A-Za-z0-9][\w.-]*)(?:==| )(\d[\w.+!]*)(?: (\S+))?")
_XML = re.compile(
    r"<(driver_version|kmd_version|cuda_version|cuda_umd_version|product_name|current_mig)>\s*([^<]*)<"
    r"|<(fb_memory_usage)>\s*<total>([^<]*)<"
    r"|<(/?mig_devices|nvidia_smi_log|gpu|vgpu_software_licensed_product)[ >]"
)
_XML_KEYS = {
    "driver_version": "driver",
    "kmd_version": "driver",
    "cuda_version": "driver_cuda",
    "cuda_umd_version": "driver_cuda",
    "product_name": "gpu",
    "current_mig": "mig",
    "fb_memory_usage": "memory",
}


def fields_in(lines: list[str]) -> Iterator[Field]:
    tidy = [" ".join(part.split()) for line in lines for part in _entries(line)]
    yield from _xml("\n".join(lines))
    yield from _smi(tidy)
    for line in tidy:
        yield from _report_line(line)


def _entries(line: str) -> list[str]:
    """Split a line into its entries.

    MMEngine prints its whole report as one dictionary; each entry becomes a line.
    """
    if "'sys.platform'" not in line:
        return [line]
    pairs = re.findall(r"'([^']{1,60})'[,:] '([^']*)'", line)
    return [part.strip(" -") for key, value in pairs for part in f"{key}: {value}".split("\\n")]


def _xml(text: str) -> Iterator[Field]:
    skipping = False
    for found in _XML.finditer(text):
        if found[5]:
            skipping = found[5] in ("mig_devices", "vgpu_software_licensed_product")
            if found[5] == "nvidia_smi_log":
                yield Field("start", "", "xml")
        elif not skipping:
            yield Field(_XML_KEYS[found[1] or found[3]], (found[2] or found[4] or "").strip(), "xml")


def _smi(lines: list[str]) -> Iterator[Field]:
    """Yield the fields of nvidia-smi's table and of `-q`, where a line's meaning depends on those
    above it.
    """
    layout = "table"
    above = ""
    rows_left = 0
    in_block = False
    in_gpus = True
    for line in filter(None, lines):
        if _BANNER.search(line) or "NVSMI LOG" in line:
            layout = "query" if "NVSMI" in line else "table"
            in_block = False
            in_gpus = True
            yield Field("start", "", layout)
        yield from _smi_versions(line, layout)
        if re.match(r"\|? ?(?:MIG devices|(?:Compute )?Processes):", line, re.IGNORECASE):
            in_gpus = False
            rows_left = 0
        elif in_gpus and (row := _TABLE_ROW.match(line)):
            rows_left = 2
            yield Field(key="gpu", value=row[2].strip(), layout=layout, number=int(row[1]))
        elif rows_left:
            rows_left -= 1
            yield from _table_detail(line, layout)
        elif product := re.fullmatch(r"Product Name ?: ?(.+)", line):
            # A vGPU's block names its licence with the same label.
            if not in_block or above.startswith("GPU "):
                yield Field("gpu", product[1], layout)
        elif above in ("MIG Mode", "FB Memory Usage") and line.startswith(("Current", "Total")):
            key = "mig" if above == "MIG Mode" else "memory"
            yield Field(key, line.partition(":")[2].strip(), layout)
        in_block = in_block or bool(re.fullmatch(r"GPU [0-9A-Fa-f]{4,8}:\S+", line))
        above = line


def _smi_versions(line: str, layout: str) -> Iterator[Field]:
    """Yield the banner's fields. The number after `NVIDIA-SMI` is the tool's own, and is not read."""
    if _BANNER.search(line) or _SMI_VERSION.match(line.lstrip("| ")):
        for label, value in _SMI_VERSION.findall(line):
            yield Field("driver_cuda" if label.lower().startswith("cuda") else "driver", value, layout)


def _table_detail(line: str, layout: str) -> Iterator[Field]:
    if memory := re.search(r"MiB ?/ ?(\d+ ?MiB)", line):
        yield Field("memory", memory[1], layout)
    elif mig := re.fullmatch(r"[| ]*(Enabled|Disabled)\*?[| ]*", line):
        yield Field("mig", mig[1], layout)


def _report_line(line: str) -> Iterator[Field]:
    if line.lower().startswith(("collecting environment information", "sys.platform", "cupy version")):
        yield Field("start", "")
    elif package := _PACKAGE.match(line):
        yield Field("package", " ".join(filter(None, package.groups())))
    elif mig := re.match(r"MIG (\S+) Device \d", line):
        yield Field("mig_device", mig[1])
    elif (listed := _LISTED.match(line)) and "Compute Capability" not in line:
        yield from _listed(*listed.groups())
    elif other := re.fullmatch(r"GPU models and configuration ?:? (.+)", line, re.IGNORECASE):
        yield from _listed("0", other[1], None, None)
    else:
        for key, pattern in _LABEL_PATTERNS:
            if found := pattern.match(line):
                yield Field(key, next(filter(None, found.groups())))
                return


def _listed(numbers: str, name: str, uuid: str | None, arch: str | None) -> Iterator[Field]:
    if uuid or arch or is_gpu_name(name):
        for number in numbers.split(","):
            yield Field("gpu", name, number=int(number))
            if arch:
                yield Field("capability", arch)
