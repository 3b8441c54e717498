"""The names of what envlock writes beside the file."""

from typing import NamedTuple

HEADER = "Written by `envlock render`. Change env.lock.toml, not this file."
OWN_FOLDER = "envlock.d"
REQUIREMENTS = "requirements.txt"
PYLOCK = "pylock.toml"
RENDERED = ("Dockerfile", REQUIREMENTS, OWN_FOLDER)
REPORT = "envlock-report.html"
BUNDLE = "envlock-bundle"
# The names that a rendering can have. A file counts as rendered only if it also starts with HEADER.
RENDERED_FILES = ("Dockerfile*", "requirements*.txt", "pylock*.toml")
RENDERED_FOLDERS = (OWN_FOLDER, "envlock.*.d")
# Never part of a team's own files.
LITTER = (
    *(".git", ".hg", ".venv", ".DS_Store", "__pycache__", "*.pyc", ".*_cache"),
    *(".envlock", REPORT, BUNDLE),
)
# What building or testing a project in place leaves behind, from the project's folder.
PRODUCTS = ("build", "dist", "venv", "*.egg-info", ".eggs", ".tox", "*.cpython-*.so", "*.abi3.so", "*.o")


class Layout(NamedTuple):
    """Where the rendered files lie. `within` is their folder, as seen from the build's context.

    In a `prepared` context, envlock has placed every local file itself.
    """

    dockerfile: str = "Dockerfile"
    requirements: str = REQUIREMENTS
    own: str = OWN_FOLDER
    within: str = ""
    prepared: bool = False
