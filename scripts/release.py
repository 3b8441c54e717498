"""Check that a release can be made, build the package into dist/, and tag the commit. It publishes nothing.

`make release` runs this with --check, then the linters and the tests, and then again without it.
"""

import argparse
import re
import runpy
import subprocess
import sys
import zipfile
from pathlib import Path

from uv import find_uv_bin

# The tracked folders that the wheel must hold, and their places in it.
SHIPPED = {"envlock": "", "schemas": "envlock/", "templates": "envlock/"}
HOOK_EXAMPLE = "docs/how-to/automation.md"


def git(*arguments: str) -> str:
    return subprocess.check_output(["git", *arguments], text=True)


def obstacles(version: str) -> list[str]:
    """Return what stands in the way of releasing the checked-out commit as this version."""
    found = []
    if git("status", "--porcelain"):
        found.append("the checkout has changes: commit them, so that the tag names what is built")
    if git("tag", "--list", f"v{version}"):
        found.append(f"the tag v{version} exists: raise __version__ in envlock/__init__.py")

    changelog = Path("CHANGELOG.md")
    heading = rf"(?m)^#+ \[?v?{re.escape(version)}(?![\w.])"
    if not (changelog.exists() and re.search(heading, changelog.read_text())):
        found.append(f"CHANGELOG.md has no heading for {version}")
    if not re.search(rf"rev: v{re.escape(version)}\s", Path(HOOK_EXAMPLE).read_text()):
        found.append(f"the pre-commit example in {HOOK_EXAMPLE} does not name v{version}")
    return found


def build(version: str) -> Path:
    """Build the source archive, and the wheel from that. Return the wheel."""
    subprocess.run([find_uv_bin(), "build", "--python", sys.executable, "--out-dir", "dist"], check=True)
    return next(Path("dist").glob(f"*-{version}-*.whl"))


def missing_from(wheel: Path) -> list[str]:
    """Return the tracked code, data, templates and schemas that a wheel lacks."""
    with zipfile.ZipFile(wheel) as archive:
        held = set(archive.namelist())

    missing = []
    for folder, prefix in SHIPPED.items():
        tracked = git("ls-files", folder).splitlines()
        missing += [name for name in tracked if prefix + name not in held]
    return missing


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="build and tag nothing")
    args = parser.parse_args()

    version = runpy.run_path("envlock/__init__.py")["__version__"]
    if found := obstacles(version):
        sys.exit("\n".join(f"error: {obstacle}" for obstacle in found))
    if args.check:
        return

    wheel = build(version)
    if missing := missing_from(wheel):
        sys.exit(f"error: {wheel} lacks {', '.join(missing)}; no tag was made")

    git("tag", "--annotate", f"v{version}", "--message", f"envlock {version}")
    print(f"built {wheel} and its source archive, and tagged v{version}")
    print(f"next: `git push origin v{version}`, and publish the two files if you wish")


if __name__ == "__main__":
    main()
