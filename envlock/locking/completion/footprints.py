"""Reading every wheel of a solve for its links and its main files."""

from collections.abc import Mapping
from functools import partial

from envlock.model.packages import is_torch_binary
from envlock.packages.fit.contents import learn_from
from envlock.packages.fit.footprint import Footprint, read_footprint
from envlock.packages.index.client import Indexes
from envlock.packages.resolvers.files import Chosen
from envlock.system.parallel import in_parallel


def footprints_of(files: Mapping[str, Chosen], indexes: Indexes) -> dict[str, Footprint]:
    """Read what each wheel links and installs.

    torch's and NVIDIA's own binaries are gigabytes, and are taken to need nothing that a base lacks.
    """

    def read(name: str) -> Footprint:
        file = files[name].file
        follow = not name.startswith("nvidia-")
        reader = partial(read_footprint, sha256=file.sha256, follow=follow)
        return learn_from(file, indexes, Footprint, reader, follow)

    names = [
        name
        for name, file in files.items()
        if file.locked.is_wheel and not is_torch_binary(name, file.locked)
    ]
    return in_parallel(read, names)
