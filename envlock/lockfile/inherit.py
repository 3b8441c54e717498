"""`extends`: a file's top, laid over its parent's."""

import posixpath
from collections.abc import Mapping
from typing import Any

from envlock.model.direct import is_direct, parse_direct
from envlock.model.spec import Spec
from envlock.model.spec.run import MountText

_ADDING_UP = ("packages", "apt")


def inherited(child: Spec, typed: Mapping[str, Any], parent: Spec) -> Spec:
    """Return the child's spec, laid over its parent's.

    `typed` is the child's own data, which tells the keys that it sets from those that it leaves.
    """
    assert child.extends
    parent = _moved(parent, posixpath.dirname(child.extends))
    if parent.torch and child.torch and "+" in child.torch.version:
        parent = parent._replace(torch=parent.torch._replace(suffix=None))
    merged: Spec = _overlaid(parent, child, typed)
    return merged


def _overlaid(below: Any, above: Any, typed: Any) -> Any:
    if isinstance(above, Mapping):
        return {**below, **above}
    if not (isinstance(typed, Mapping) and hasattr(below, "_fields") and hasattr(above, "_fields")):
        return above

    changes = {}
    for key, value in typed.items():
        name = key.lower().replace("-", "_")
        old = getattr(below, name)
        new = getattr(above, name)
        changes[name] = (
            tuple(dict.fromkeys((*old, *new))) if name in _ADDING_UP else _overlaid(old, new, value)
        )
    return below._replace(**changes)


def _moved(spec: Spec, folder: str) -> Spec:
    """Return the parent with its paths as the child would write them. `folder` leads from child to parent."""

    def path(text: str) -> str:
        return posixpath.normpath(posixpath.join(folder, text))

    def place(text: str) -> str:
        if not (is_direct(text) and (direct := parse_direct(text)).location.startswith(".")):
            return text
        return str(direct._replace(location=parse_direct(f"./{path(direct.location)}").location))

    def mount(text: str) -> str:
        if not MountText.parse(text).is_relative:
            return text
        source, _, rest = text.partition(":")
        return f"./{path(source)}:{rest}"

    python = spec.python
    image = spec.image
    build = spec.build
    return spec._replace(
        python=python._replace(
            packages=tuple(map(place, python.packages)),
            requirements=tuple(map(path, python.requirements)),
            project=python.project and path(python.project),
            find_links=tuple(each if "://" in each else f"./{path(each)}" for each in python.find_links),
        ),
        image=image._replace(copy=tuple(copy._replace(from_=path(copy.from_)) for copy in image.copy)),
        run=spec.run._replace(mounts=tuple(map(mount, spec.run.mounts))),
        build=build._replace(
            extensions=tuple(map(place, build.extensions)), template=build.template and path(build.template)
        ),
    )
