"""A lock as a CycloneDX 1.6 bill of materials. It holds no time, so one lock always gives the same bytes."""

import uuid
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote

from envlock import __version__
from envlock.image.base.contents import OsPackage
from envlock.model.bases import Base, Reference
from envlock.model.lock import Lock

Component = dict[str, Any]


def cyclonedx(name: str, lock_id: str, lock: Lock, in_base: Sequence[OsPackage]) -> dict[str, Any]:
    """Return the lock's bill of materials in CycloneDX.

    `in_base` are the base's own packages; none where they are not known.
    """
    base = _image(lock.base_facts, lock)
    packages = dict(_wheels(lock)) | dict(_extensions(lock))
    upgraded = {package.name for package in lock.build.apt}
    own = [
        _deb(lock, each.name, each.version, each.architecture)
        for each in in_base
        if each.name not in upgraded
    ]
    added = [*_system(lock), *packages.values()]
    image = {
        "type": "container",
        "bom-ref": lock_id,
        "name": name,
        "version": lock_id.removeprefix("sha256:")[:12],
    }
    needs = {lock_id: [base, *added], base["bom-ref"]: own} | {
        packages[name]["bom-ref"]: [
            packages[other] for other, pin in lock.packages.items() if name in pin.via
        ]
        for name in packages
    }
    whole = bool(in_base) and not lock.build.pending
    return {
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "serialNumber": uuid.uuid5(uuid.NAMESPACE_URL, f"envlock:{lock_id}:{whole}:{__version__}").urn,
        "version": 1,
        "metadata": {
            "lifecycles": [{"phase": "pre-build"}],
            "tools": {"components": [{"type": "application", "name": "envlock", "version": __version__}]},
            "component": image
            | _properties(lock_id=lock_id, driver_floor=lock.driver_floor, arch_list=lock.arch_list),
        },
        "components": [base, *own, *added],
        "dependencies": [
            {"ref": ref, "dependsOn": [part["bom-ref"] for part in parts]}
            for ref, parts in needs.items()
            if parts
        ],
        "compositions": [{"aggregate": "unknown" if whole else "incomplete", "assemblies": [lock_id]}],
    }


def _component(
    kind: str, path: str, version: str | None, sha256: str | None, **qualifiers: object
) -> Component:
    """Return one component of the bill.

    `path` is a package URL's type, namespace and name.
    """
    query = "&".join(
        f"{key}={quote(str(value), safe=':/')}" for key, value in sorted(qualifiers.items()) if value
    )
    purl = (
        f"pkg:{quote(path)}"
        + (f"@{quote(version, safe=':')}" if version else "")
        + (f"?{query}" if query else "")
    )
    hashes = [{"alg": "SHA-256", "content": sha256}] if sha256 else None
    fields = {"name": path.rpartition("/")[2], "version": version, "hashes": hashes, "purl": purl}
    return {"type": kind, "bom-ref": purl} | {key: value for key, value in fields.items() if value}


def _properties(**values: object) -> Component:
    return {
        "properties": [
            {"name": f"envlock:{key}", "value": str(value)} for key, value in values.items() if value
        ]
    }


def _architecture(lock: Lock) -> str:
    return lock.platform.removeprefix("linux/")


def _image(base: Base, lock: Lock) -> Component:
    reference = Reference.parse(base.image)
    pin = base.digest or base.local_id
    component = _component(
        "container",
        f"oci/{reference.repository.rpartition('/')[2]}",
        pin,
        pin and pin.removeprefix("sha256:"),
        arch=_architecture(lock),
        repository_url=reference.registry and reference.name,
        tag=reference.tag,
    )
    facts = _properties(cuda=base.cuda, variant=base.variant, distro=base.distro)
    return component | {"name": reference.name, "version": reference.tag or pin or "latest"} | facts


def _deb(lock: Lock, name: str, version: str, architecture: str, sha256: str | None = None) -> Component:
    distro = lock.base.distro or ""
    vendor = distro.rstrip("0123456789.") or "debian"
    release = distro and f"{vendor}-{distro.removeprefix(vendor)}"
    return _component("library", f"deb/{vendor}/{name}", version, sha256, arch=architecture, distro=release)


def _system(lock: Lock) -> Iterator[Component]:
    for package in lock.build.apt:
        architecture = "all" if package.file.endswith("_all.deb") else _architecture(lock)
        yield _deb(lock, package.name, package.version, architecture, package.sha256)
    if python := lock.build.python:
        yield _component(
            "application", "generic/cpython", str(python.version), python.sha256, file_name=python.file
        )


def _wheels(lock: Lock) -> Iterator[tuple[str, Component]]:
    for name, pin in lock.packages.items():
        component = _component("library", f"pypi/{name}", pin.version, pin.sha256)
        yield name, component | _properties(index=pin.index, file=pin.file)


def _extensions(lock: Lock) -> Iterator[tuple[str, Component]]:
    for extension in lock.extensions.sources:
        path = f"{'pypi' if extension.file else 'generic'}/{extension.name}"
        component = _component("library", path, extension.version, extension.sha256)
        yield extension.name, component | _properties(source=extension.source, commit=extension.commit)
