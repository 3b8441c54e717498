"""Read what uv's, Poetry's, PDM's and pixi's settings say of where packages come from, and which versions.

Each key is followed, refused, or known to decide neither. Any other key is named in a warning.
"""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envlock.model.packages import canonical_name
from envlock.model.requirement import parse_requirement
from envlock.requirements.indexes import NamedIndex
from envlock.requirements.pip_files import stated_by_option
from envlock.requirements.pixi import links_in
from envlock.requirements.places import links_place, place_in
from envlock.requirements.poetry import choices, requirement_of
from envlock.requirements.remarks import refused, unknown, unused
from envlock.requirements.stated import ALL_PACKAGES, Stated
from envlock.requirements.tables import items, table, texts

# These keys are about the tool's own cache, network, output or publishing, or are read elsewhere.
_UV_OTHER_KEYS = re.compile(
    r"sources|index|workspace|dev-dependencies|dependency-groups|default-groups|package|managed|conflicts"
    r"|(?:required-)?environments|fork-strategy|required-version|add-bounds|audit|build-backend|check-url"
    r"|allow-insecure-host|native-tls|system-certs|tls-ca-store|keyring-provider|offline|.*-proxy|link-mode"
    r"|cache-.*|no-cache|compile-bytecode|concurrent-.*|preview.*|publish-url|trusted-publishing|py(?:thon|py).*"
    r"|(?:reinstall|upgrade)(?:-package)?|no-build-isolation(?:-package)?|index-strategy"
    r"|emit-.*|annotation-style|no-(?:annotate|header|emit-package|strip-.*)|custom-compile-command|output-file"
    r"|(?:generate|require|verify)-hashes|universal|strict|system|target|prefix|break-system-packages"
    r"|allow-empty-requirements"
)
_UV_BUILD_KEYS = {
    "config-settings": "a build takes its settings from build.env",
    "config-settings-package": "a build takes its settings from build.env",
    "extra-build-variables": "set them in build.env",
    "extra-build-dependencies": "a build gets the locked torch; list anything else in build.requires",
    "build-constraint-dependencies": "list the versions in build.requires",
    "dependency-metadata": "envlock reads each package's own files; correct them with python.overrides",
    "torch-backend": "the pools decide torch's build; set torch.suffix to choose one",
    "extra": "list them in python.extras",
    "all-extras": "list them in python.extras",
    "no-extra": "list those to install in python.extras",
    "group": "list them in python.groups",
}
_UV_AS_PIP_OPTIONS = ("index-url", "extra-index-url", "only-binary", "no-index", "no-deps")
_INDEX_KEYS = re.compile(
    r"name|url|default|explicit|format|priority|secondary|type|(?:in|ex)clude_packages|verify_ssl|username"
    r"|password|ca_certs|client_(?:cert|key)|authenticate|cache-control|ignore-error-codes|publish-url"
    r"|hash-algorithm"
)
_POETRY_KEYS = re.compile(
    r"source|dependencies|dev-dependencies|group|extras|package-mode|name|version|description|license|authors"
    r"|maintainers|readme|homepage|repository|documentation|keywords|classifiers|packages|include|exclude"
    r"|scripts|plugins|urls|build|requires-poetry|requires-plugins"
)
_PDM_KEYS = re.compile(
    r"source|dev-dependencies|distribution|package-type|version|build|scripts|options|plugins|includes|excludes"
    r"|source-includes|package-dir|is-purelib|editable-backend|ignore_package_warnings|respect-source-order"
)
_PIXI_KEYS = re.compile(r"index-strategy|no-build-isolation|skip-wheel-filename-check")


class SettingsFile(NamedTuple):
    """`name` is as messages show it. Its paths count from `folder`, and the result's from `home`."""

    name: str
    folder: Path
    home: Path

    def links(self, places: list[str]) -> Stated:
        return Stated(find_links=tuple(links_place(place, self.folder, self.home) for place in places))


def uv_settings(settings: Mapping[str, Any], file: SettingsFile, prefix: str) -> Iterator[Stated]:
    """Read `[tool.uv]` or a `uv.toml`. `prefix` is what stands before its keys."""
    for key, value in settings.items():
        # A key that is off or empty states nothing.
        if value and not _UV_OTHER_KEYS.fullmatch(key):
            yield from _uv_setting(key, value, file, prefix + key)


def _uv_setting(key: str, value: Any, file: SettingsFile, shown: str) -> Iterator[Stated]:
    if key == "pip":
        yield from uv_settings(table(value), file, f"{shown}.")
    elif key == "constraint-dependencies":
        yield Stated(constraints=tuple(map(parse_requirement, texts(value))))
    elif key in ("override-dependencies", "exclude-dependencies") and not _are_texts(value):
        yield refused(file.name, f"{shown} for one package only", "use python.overrides, which hold for all")
    elif key == "override-dependencies":
        yield Stated(overrides=tuple(map(parse_requirement, value)))
    elif key == "exclude-dependencies":
        yield _left_out(value)
    elif key == "find-links":
        yield file.links(texts(value))
    elif key in _UV_AS_PIP_OPTIONS:
        yield from (stated_by_option(f"--{key}", text, file.name) for text in texts(value))
    elif key in ("no-binary", "no-binary-package"):
        yield stated_by_option("--no-binary", _names(value), file.name)
    elif key in ("no-build", "no-build-package"):
        yield stated_by_option("--only-binary", _names(value), file.name)
    elif key == "prerelease":
        yield Stated(uv_options=(f"--prerelease={value}",))
    elif key == "exclude-newer":
        yield Stated(cutoffs=(str(value),))
    elif key in ("prerelease-package", "exclude-newer-package"):
        yield for_each_package(key, table(value))
    elif key == "resolution":
        if value != "highest":
            yield refused(file.name, f'{shown} = "{value}"', "remove it, or pin the versions instead")
    elif key in ("no-sources", "no-sources-package"):
        yield refused(file.name, shown, "remove it, with the sources that it turns off")
    elif key in _UV_BUILD_KEYS:
        yield unused(file.name, shown, _UV_BUILD_KEYS[key])
    else:
        yield unknown(file.name, shown)


def poetry_settings(settings: Mapping[str, Any], file: SettingsFile) -> Iterator[Stated]:
    """Check `[tool.poetry]`, whose dependencies and sources are read elsewhere."""
    for key in settings:
        if key == "build-constraints":
            yield unused(file.name, f"tool.poetry.{key}", "list the versions in build.requires")
        elif not _POETRY_KEYS.fullmatch(key):
            yield unknown(file.name, f"tool.poetry.{key}")


def pdm_settings(settings: Mapping[str, Any], file: SettingsFile, prefix: str) -> Iterator[Stated]:
    """Read `[tool.pdm]`. Earlier releases of PDM kept the keys of its `resolution` one level up."""
    for key, value in settings.items():
        if not value:
            continue
        if key == "resolution":
            yield from pdm_settings(table(value), file, f"{prefix}resolution.")
        elif key == "overrides":
            yield from _overrides(table(value), file, prefix + key)
        elif key == "excludes" and prefix.endswith("resolution."):
            yield _left_out(value)
        elif key in ("allow-prereleases", "allow_prereleases"):
            yield stated_by_option("--pre", "", file.name)
        elif key in ("no-binary", "only-binary", "prefer-binary", "exclude-newer"):
            yield stated_by_option(f"--{key}", _names(value), file.name)
        elif not _PDM_KEYS.fullmatch(key):
            yield unknown(file.name, prefix + key)


def pixi_settings(options: Mapping[str, Any], file: SettingsFile) -> Iterator[Stated]:
    """Read one `[pypi-options]` of a pixi manifest."""
    for key, value in options.items():
        shown = f"pypi-options.{key}"
        if not value or _PIXI_KEYS.fullmatch(key):
            continue
        if key == "dependency-overrides":
            yield from _overrides(table(value), file, shown)
        elif key == "find-links":
            yield file.links(links_in(value))
        elif key == "extra-index-urls":
            yield from _uv_setting("extra-index-url", value, file, shown)
        elif key == "prerelease-mode":
            yield from _uv_setting("prerelease", value, file, shown)
        elif key in ("index-url", "no-binary", "no-build"):
            yield from _uv_setting(key, value, file, shown)
        else:
            yield unknown(file.name, shown)


def declared_index(entry: Mapping[str, Any], file: SettingsFile) -> NamedIndex:
    """Read one of uv's `index`, or of Poetry's or PDM's `source`."""
    name = str(entry.get("name", ""))
    is_page = entry.get("format") == "flat" or entry.get("type") == "find_links"
    is_default = entry.get("default") or entry.get("priority") in ("default", "primary")
    is_explicit = entry.get("explicit") or entry.get("priority") == "explicit"
    return NamedIndex(
        url=str(entry.get("url", "")),
        origin=file.name,
        name=name,
        explicit=bool(is_explicit) or entry.get("exclude_packages") == ["*"],
        replaces_pypi=bool(is_default) or name.lower() == "pypi",
        is_page=is_page,
    )


def index_remarks(entry: Mapping[str, Any], index: NamedIndex) -> Iterator[Stated]:
    """Name the keys of an index's table that envlock does not follow."""
    for key, value in entry.items():
        shown = f"{key} for the index {index.name or index.host}"
        if key == "exclude_packages" and value and not index.explicit:
            yield refused(index.origin, shown, 'list what it serves in include_packages, and exclude "*"')
        elif key == "exclude-newer":
            yield refused(index.origin, shown, "use exclude-newer-package instead")
        elif not _INDEX_KEYS.fullmatch(key):
            yield unknown(index.origin, shown)


def for_each_package(option: str, values: Mapping[str, Any]) -> Stated:
    """Return one of uv's options that take NAME=VALUE, for each package."""
    pairs = (f"{canonical_name(name)}={value or 'false'}" for name, value in values.items())
    return Stated(uv_options=tuple(f"--{option}={pair}" for pair in pairs))


def _overrides(listed: Mapping[str, Any], file: SettingsFile, shown: str) -> Iterator[Stated]:
    for name, value in listed.items():
        details = choices(value)[0]
        if place_in(details) or "://" in str(details.get("version")):
            yield refused(file.name, f"a URL for {name} in {shown}", "list that URL in python.packages")
            continue
        yield Stated(overrides=(parse_requirement(requirement_of(name, details)),))
        if url := details.get("index"):
            index = NamedIndex(str(url), file.name, packages=(canonical_name(name),), explicit=True)
            yield Stated(indexes=(index,))


def _left_out(names: Any) -> Stated:
    """Leave packages out, by overrides whose marker is never true."""
    return Stated(overrides=tuple(parse_requirement(f"{name} ; os_name == 'never'") for name in texts(names)))


def _names(value: Any) -> str:
    if value is True:
        return ALL_PACKAGES
    return ",".join(texts(value))


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in items(value))
