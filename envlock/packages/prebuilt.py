"""Extension wheels that are published once for each torch and CUDA, and say which in their names."""

from collections.abc import Iterable, Mapping, Sequence

from envlock.model.facts import Facts
from envlock.model.packages import LINKS, PackageFacts
from envlock.model.stack import Stack
from envlock.model.torch_builds import TorchBuild
from envlock.packages.family import FAMILY, local_part
from envlock.packages.index.client import Indexes
from envlock.packages.index.pages import IndexFile
from envlock.packages.targets import target_of
from envlock.rules.packages.alone import errors_of
from envlock.rules.packages.labels import from_labels
from envlock.system.parallel import in_parallel

Listed = Mapping[str, Sequence[IndexFile]]


def read_listings(requested: Iterable[str], indexes: Indexes) -> Listed:
    """Return what the find-links pages have, and the labelled wheels of requested packages on own indexes."""
    listed: dict[str, list[IndexFile]] = {}
    for place in () if indexes.wheelhouse is not None else indexes.find_links:
        for name, files in indexes.linked(place).items():
            listed.setdefault(name, []).extend(file._replace(home=LINKS) for file in files if file.is_wheel)

    def on_its_index(name: str) -> list[IndexFile]:
        home = indexes.home_of(name)
        return [file._replace(home=home) for file in indexes.files(name, home)]

    # As with pip, a page of ordinary wheels adds to what the index has.
    ordinary = [name for name, files in listed.items() if name not in FAMILY and not _labelled(files)]
    for name, files in in_parallel(on_its_index, ordinary).items():
        listed[name] += files

    if indexes.extras or indexes.wheelhouse is not None:
        for name, files in in_parallel(
            on_its_index, [name for name in requested if name not in listed]
        ).items():
            if _labelled(files):
                listed[name] = files
    return {name: files for name, files in listed.items() if files and name not in FAMILY}


def pages_for_stack(listed: Listed, stack: Stack, facts: Facts) -> dict[str, list[IndexFile]]:
    """Return what the resolver may see of each listed package that has a wheel for this stack."""
    target = target_of(stack, facts)
    pages = {}
    for name, files in listed.items():
        labelled = [file for file in _labelled(files) if target.rank(file.name) is not None]
        if not _labelled(files):
            pages[name] = list(files)
        elif fitting := _fitting(name, labelled, stack.torch, facts) if stack.torch else labelled:
            pages[name] = fitting
    return pages


def _labelled(files: Iterable[IndexFile]) -> list[IndexFile]:
    return [file for file in files if file.is_wheel and _labels_of("", file).links_torch]


def _labels_of(name: str, file: IndexFile) -> PackageFacts:
    return from_labels(PackageFacts(name, file.version))


def _fitting(name: str, files: list[IndexFile], torch: TorchBuild, facts: Facts) -> list[IndexFile]:
    """Keep the wheels for this torch, and of each release only those for the nearest CUDA."""

    def distance(file: IndexFile) -> int:
        cuda = _labels_of(name, file).cuda
        return abs(cuda[1] - torch.cuda[1]) if cuda and len(cuda) > 1 and torch.cuda else 0

    releases: dict[str, list[IndexFile]] = {}
    for file in files:
        is_for_cpu = "cpu" in local_part(file.version)
        if not is_for_cpu and not errors_of(_labels_of("", file), Stack(torch=torch), facts):
            releases.setdefault(file.version.partition("+")[0], []).append(file)

    nearest = {version: min(map(distance, builds)) for version, builds in releases.items()}
    return [
        file for version, builds in releases.items() for file in builds if distance(file) == nearest[version]
    ]
