"""Name the settings of other tools that envlock does not follow."""

from envlock.model.findings import Finding, error, note, warning
from envlock.requirements.stated import Stated


def refused(origin: str, setting: str, instead: str = "remove it") -> Stated:
    """Refuse a setting that decides a package's origin or version."""
    message = f"{origin} has {setting}, which decides what is installed, and envlock cannot follow it"
    return _about(setting, error("requirement-unsupported", "python", message, instead))


def unknown(origin: str, setting: str) -> Stated:
    """Warn of a setting whose effect envlock does not know."""
    message = f"{origin} has {setting}, which envlock does not know and does not follow"
    fix = "if it decides what is installed, say the same under [python]"
    return _about(setting, warning("requirement-ignored", "python", message, fix))


def unused(origin: str, setting: str, instead: str | None = None) -> Stated:
    """Note a setting that decides neither a package's origin nor its version."""
    message = f"{origin} has {setting}, which envlock does not use"
    return _about(setting, note("requirement-ignored", "python", message, instead))


def _about(setting: str, finding: Finding) -> Stated:
    return Stated(remarks=(finding._replace(subject=setting),))
