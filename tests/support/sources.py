"""Small source projects: folders, sdists and git repositories."""

import io
import json
import subprocess
import tarfile
from pathlib import Path


def project_files(name, version="1.0", requires=(), more=""):
    module = name.replace("-", "_")
    pyproject = f"""[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"

[project]
name = "{name}"
version = "{version}"
dependencies = {json.dumps(list(requires))}
{more}"""
    return {"pyproject.toml": pyproject, f"{module}/__init__.py": f'__version__ = "{version}"\n'}


def write_files(folder, files):
    for path, text in files.items():
        (Path(folder) / path).parent.mkdir(parents=True, exist_ok=True)
        (Path(folder) / path).write_text(text)
    return Path(folder)


def make_sdist(folder, name, version, *, requires=(), files=None):
    """With `files`, it has a setup.py, and states its requirements only as old setuptools did."""
    members = project_files(name, version, requires) if files is None else dict(files)
    members["PKG-INFO"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    members[f"{name}.egg-info/requires.txt"] = "\n".join(requires)
    path = Path(folder) / f"{name}-{version}.tar.gz"
    with tarfile.open(path, "w:gz") as archive:
        for member, text in members.items():
            entry = tarfile.TarInfo(f"{name}-{version}/{member}")
            entry.size = len(text.encode())
            archive.addfile(entry, io.BytesIO(text.encode()))
    return path


def git(folder, *args, check=True):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid"]
    ran = subprocess.run(["git", *identity, *args], cwd=folder, capture_output=True, text=True)
    assert not (check and ran.returncode), ran.stderr
    return ran.stdout.strip()


def commit_all(folder):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--message=Change")
    return git(folder, "rev-parse", "HEAD")
