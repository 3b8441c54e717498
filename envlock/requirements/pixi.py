"""Find the tables of a pixi manifest that apply to an image."""

from collections.abc import Collection, Mapping
from typing import Any

from envlock.model.hardware import Platform
from envlock.model.packages import canonical_name
from envlock.requirements.tables import items, table, texts

CONDA_PLATFORMS = {"linux/amd64": "linux-64", "linux/arm64": "linux-aarch64"}


def environment_of(manifest: Mapping[str, Any], extras: Collection[str]) -> str:
    """Return the environment that one of the extras names, or else the default one."""
    wanted = set(map(canonical_name, extras))
    named = (name for name in table(manifest, "environments") if canonical_name(name) in wanted)
    return next(named, "default")


def features_of(manifest: Mapping[str, Any], extras: Collection[str]) -> list[str]:
    """Return the features of the chosen environment, and those that the extras name."""
    environment = table(manifest, "environments").get(environment_of(manifest, extras))
    if isinstance(environment, dict):
        environment = environment.get("features")

    wanted = set(map(canonical_name, extras))
    named = [name for name in table(manifest, "feature") if canonical_name(name) in wanted]
    return list(dict.fromkeys([*texts(environment), *named]))


def tables_in_use(
    manifest: Mapping[str, Any], extras: Collection[str], platform: Platform
) -> list[dict[str, Any]]:
    """Return the manifest's top, its features in use and their Linux targets, the most general first."""
    environment = table(manifest, "environments", environment_of(manifest, extras))
    features = [table(manifest, "feature", name) for name in features_of(manifest, extras)]
    if not environment.get("no-default-feature"):
        features.insert(0, dict(manifest))
    features.append(environment)

    found = []
    for feature in features:
        found.append(feature)
        found += [table(feature, "target", name) for name in ("unix", "linux", CONDA_PLATFORMS[platform])]
    return [each for each in found if each]


def workspace_of(manifest: Mapping[str, Any]) -> dict[str, Any]:
    """Return `[workspace]`, which earlier manifests call `[project]`."""
    return table(manifest, "workspace") or table(manifest, "project")


def links_in(pypi_options: Any) -> list[str]:
    """Return the URLs and folders of `find-links`."""
    return [str(table(each).get("url") or table(each).get("path") or each) for each in items(pypi_options)]
