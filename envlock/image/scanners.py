"""Known vulnerabilities of an image's apt packages, from grype or Trivy.

No image is needed: the scanner is shown a folder with the two things that it reads, the distro's name
and dpkg's list. So a lock can be scanned before it is built, or even written.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from envlock.image.base.contents import OsPackage
from envlock.model.errors import SurroundingsError
from envlock.model.lock import Lock
from envlock.model.secrets import redact
from envlock.packages.vulnerabilities import Advisory
from envlock.system.process import execute

_ARGUMENTS = {
    "grype": ("dir:{}", "--output=json"),
    "trivy": ("rootfs", "--quiet", "--scanners=vuln", "--format=json", "{}"),
}
# The first run downloads the scanner's database.
_SECONDS = 1800


def find_scanner() -> str | None:
    return next((name for name in _ARGUMENTS if shutil.which(name)), None)


def can_scan(distro: str | None) -> bool:
    return bool(re.fullmatch(r"(debian|ubuntu)[0-9.]+", distro or ""))


def system_packages(lock: Lock, in_base: Sequence[OsPackage]) -> list[OsPackage]:
    """Return the apt packages of the finished image: the base's, and those that the lock adds or upgrades."""
    packages = {package.name: package for package in in_base}
    for deb in lock.build.apt:
        # Advisories name the source package, which is the folder in an archive: pool/main/o/openssl/.
        path = PurePosixPath(deb.file)
        source = path.parent.name if path.parts[0] == "pool" and len(path.parts) > 3 else ""
        packages[deb.name] = OsPackage(deb.name, deb.version, lock.platform.removeprefix("linux/"), source)
    return sorted(packages.values())


def scan(scanner: str, distro: str, packages: Sequence[OsPackage]) -> list[Advisory]:
    with tempfile.TemporaryDirectory(prefix="envlock-") as scratch:
        _write_root(Path(scratch), distro, packages)
        arguments = [word.format(scratch) for word in _ARGUMENTS[scanner]]
        ran = execute([scanner, *arguments], cwd=Path(scratch), timeout=_SECONDS)

    # A scanner may be set to fail when it finds something, so its report decides, and not its exit code.
    try:
        report = json.loads(ran.out)
        named, advisories = _from_grype(report) if scanner == "grype" else _from_trivy(report)
    except (ValueError, KeyError, TypeError):
        said = redact(re.sub(r"\x1b\[[0-9;]*m", "", ran.complaint))
        fix = f"check that {scanner} can download its database, or give it a mirror in its own settings"
        raise SurroundingsError(f"{scanner} gave no report: {said}", fix) from None

    if not (named and distro.startswith(named)):
        raise SurroundingsError(f"{scanner} did not recognise {distro}, so it checked nothing", "upgrade it")
    return sorted(set(advisories), key=lambda each: (each.package, each.id))


def _write_root(root: Path, distro: str, packages: Sequence[OsPackage]) -> None:
    name = distro.rstrip("0123456789.")
    version = distro.removeprefix(name)
    files = {"etc/os-release": f'ID={name}\nVERSION_ID="{version}"\n'}

    # Trivy does not know these two distros by os-release.
    if name == "ubuntu":
        files["etc/lsb-release"] = f"DISTRIB_ID=Ubuntu\nDISTRIB_RELEASE={version}\n"
    else:
        files["etc/debian_version"] = f"{version}\n"

    files["var/lib/dpkg/status"] = "".join(
        f"Package: {each.name}\nStatus: install ok installed\nArchitecture: {each.architecture}\n"
        f"Source: {each.source or each.name}\nVersion: {each.version}\n\n"
        for each in packages
    )
    for path, text in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text(text)


def _from_grype(report: dict[str, Any]) -> tuple[str, list[Advisory]]:
    """Return the distro that grype saw, and what it found."""
    advisories = []
    for match in report["matches"]:
        flaw = match["vulnerability"]
        related = match.get("relatedVulnerabilities") or []
        descriptions = [each.get("description") for each in (flaw, *related)]
        advisory = Advisory(
            package=match["artifact"]["name"],
            version=match["artifact"]["version"],
            id=flaw["id"],
            aliases=tuple(each["id"] for each in related if each["id"] != flaw["id"]),
            summary=next(filter(None, descriptions), ""),
            link=flaw.get("dataSource") or None,
            fixed_in=tuple(flaw["fix"]["versions"] or ()),
            severity=flaw.get("severity", "").lower() or None,
        )
        advisories.append(advisory)
    return report["distro"]["name"], advisories


def _from_trivy(report: dict[str, Any]) -> tuple[str, list[Advisory]]:
    """Return the distro that Trivy saw, and what it found."""
    advisories = []
    for result in report.get("Results") or []:
        for flaw in result.get("Vulnerabilities") or []:
            advisory = Advisory(
                package=flaw["PkgName"],
                version=flaw["InstalledVersion"],
                id=flaw["VulnerabilityID"],
                aliases=tuple(flaw.get("VendorIDs", ())),
                summary=flaw.get("Title") or flaw.get("Description", ""),
                link=flaw.get("PrimaryURL"),
                fixed_in=tuple(flaw.get("FixedVersion", "").replace(",", " ").split()),
                severity=flaw.get("Severity", "").lower() or None,
            )
            advisories.append(advisory)
    return report["Metadata"]["OS"]["Family"], advisories
