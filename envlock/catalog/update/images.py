"""Learning NVIDIA's base images and their gates from a registry."""

import re
from collections.abc import Iterable, Iterator, Mapping

from envlock.catalog.tables import GATE_PLATFORMS, Catalog
from envlock.catalog.update.writing import Learned
from envlock.containers.registry.client import Registry
from envlock.image.base.config import base_from_config
from envlock.model.bases import NVIDIA_CUDA, Base
from envlock.model.errors import Refusal
from envlock.model.findings import Finding, note
from envlock.model.hardware import Platform
from envlock.model.versions import Dotted
from envlock.system.progress import Progress
from envlock.system.settings import Settings

# Docker Hub counts each image that is read against a small allowance.
MOST_IMAGES = 20
_TAG = r"([0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,2})-((?:[a-z0-9]+-)?(?:base|runtime|devel))-([a-z]+[0-9][0-9.]*)"


def refresh_images(
    repository: str, facts: Catalog, settings: Settings, *, again: bool, progress: Progress
) -> Iterator[Learned | Finding]:
    """Yield what a registry tells of NVIDIA's images.

    Every tag is listed. Configs are read where a gate is unknown, Ubuntu and the newest first.
    """
    rows = {(row["cuda"], row["distro"]): row for row in facts.rows("images")}
    oldest = min((Dotted(cuda) for cuda, _ in rows), default=())
    progress(f"listing the tags of {repository}")
    offered = _variants(Registry(repository, settings).tags())
    # A mirror lists only the tags that it holds, so it proves none absent.
    is_whole = repository == NVIDIA_CUDA and not settings.registry_mirror
    budget = len(offered) if again else MOST_IMAGES
    unread = 0
    for (cuda, distro), variants in offered.items():
        if Dotted(cuda) < oldest:
            continue
        known = rows.get((cuda, distro), {})
        row = {"cuda": cuda, "distro": distro, "evidence": "measured", "source": f"the tags of {repository}"}
        row["variants"] = " ".join(
            sorted({*variants, *(() if is_whole else known.get("variants", "").split())})
        )
        row["variants_complete"] = "yes" if is_whole else known.get("variants_complete") or "no"
        row["status"] = _status(known, cuda, rows.values())
        if again or not _has_gates(known, facts):
            budget -= 1
            if budget < 0:
                unread += 1
            else:
                name = f"{repository}:{cuda}-{min(variants)}-{distro}"
                progress(f"reading {name}")
                gates = dict(_read_gates(name, facts, settings))
                row["platforms"] = " ".join(platform.removeprefix("linux/") for platform in gates)
                yield from _gate_rows(name, cuda, distro, gates)
        yield Learned("images", row)

    if unread:
        message = f"the gates of {unread} more images were not read, to stay within the registry's rate limit"
        yield note("catalog-partial", "image", message, "run `envlock catalog update` again, or with --all")


def _variants(tags: Iterable[str]) -> dict[tuple[str, str], set[str]]:
    found: dict[tuple[str, str], set[str]] = {}
    for match in filter(None, (re.fullmatch(_TAG, tag) for tag in tags)):
        found.setdefault((match[1], match[3]), set()).add(match[2])
    order = sorted(found, key=lambda key: (key[1].startswith("ubuntu"), Dotted(key[0]), key[1]), reverse=True)
    return {key: found[key] for key in order}


def _status(known: Mapping[str, str], cuda: str, rows: Iterable[Mapping[str, str]]) -> str:
    """Return the status to record for a listed tag.

    A registry does not say what is at its end of life, so other distros of the version stand in.
    """
    if known.get("status") == "supported":
        return "supported"
    return "eol" if any(row["cuda"] == cuda and "eol" in row["status"] for row in rows) else "supported"


def _has_gates(known: Mapping[str, str], facts: Catalog) -> bool:
    if not known.get("platforms"):
        return False
    platforms = (platform for platform in GATE_PLATFORMS if platform[6:] in known["platforms"].split())
    bases = (base for platform in platforms for base in facts.bases(platform, Dotted(known["cuda"])))
    return all(base.gates is not None for base in bases if base.distro == known["distro"])


def _read_gates(name: str, facts: Catalog, settings: Settings) -> Iterator[tuple[Platform, tuple[str, ...]]]:
    registry = Registry(name, settings)
    for platform in GATE_PLATFORMS:
        try:
            image = registry.image(platform)
        except Refusal as problem:
            if problem.findings[0].code != "base-platform":
                raise
            continue
        if image:
            yield platform, base_from_config(Base(name), image.config, facts).gates or ()


def _gate_rows(
    name: str, cuda: str, distro: str, gates: Mapping[Platform, tuple[str, ...]]
) -> Iterator[Learned]:
    for platform, expressions in gates.items():
        if len(expressions) == 1 and expressions[0].isprintable():
            key = {"cuda": cuda, "platform": GATE_PLATFORMS[platform], "distros": distro.replace(".", "")}
            facts = {"expression": expressions[0], "evidence": "measured", "source": f"the config of {name}"}
            yield Learned("image_require_cuda", key | facts)
