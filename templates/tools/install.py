"""The steps of an envlock build that run inside the engine. Standard library only; Python 3.7 and later.

install.py python VERSION SHA256    get uv, make the environment, and stage Python
install.py wheels                   stage the wheels that the step's folder lists
install.py source NAME=VALUE...     build a source with the wheels that the step's folder lists, and stage it

With --root=FOLDER before the action, it works below that folder in place of /.
"""

from __future__ import annotations

import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from download import check_hash, links, obtain, read_secrets, save, sha256_of
from folders import SITE, VENV, Folders, split_root
from layer import STEADY, UNUSED_STDLIB, level, write_bytecode
from sources import build_variables, place_source, remove_credentials, secret_variables


def run_uv(folders: Folders, *arguments: str | Path, **variables: str) -> None:
    command = [str(word) for word in (folders.uv, *arguments, "--offline", "--no-cache", "--no-config")]
    code = subprocess.call(command, env={**os.environ, **STEADY, **variables})
    if code:
        sys.exit(code)


def prepare_python(folders: Folders, version: str, sha256: str) -> None:
    get_uv(folders, version, sha256)
    staged = [folders.venv]
    if folders.standalone in Path(sys.executable).parents:
        relocate()
        write_bytecode(Path(sysconfig.get_path("stdlib")), UNUSED_STDLIB)
        staged.append(folders.standalone)
    run_uv(folders, "venv", "--quiet", "--clear", "--no-project", "--python", sys.executable, folders.venv)

    # Python's own lookup of the user fails for a uid that has no line in /etc/passwd.
    site = folders.site
    shutil.copyfile(folders.step / "any_user.py", site / "_envlock_any_user.py")
    (site / "_envlock_any_user.pth").write_text("import _envlock_any_user\n")
    write_bytecode(site)

    for folder in staged:
        shutil.copytree(folder, folders.out / folder.relative_to(folders.root), symlinks=True)
    level(folders.out)


def get_uv(folders: Folders, version: str, sha256: str) -> None:
    folders.uv.parent.mkdir(parents=True, exist_ok=True)
    if (folders.step / "uv").is_file():
        shutil.copyfile(folders.step / "uv", folders.uv)
    else:
        fitting = rf"uv-{re.escape(version)}-.*manylinux(2014|_2_17)_{platform.machine()}.*"
        url = next((url for url, file in links("uv", "pypi") if re.fullmatch(fitting, file)), None)
        if url is None:
            sys.exit(f"Failed to download uv {version}: the index does not list it")
        with tempfile.NamedTemporaryFile() as wheel:
            save(url, Path(wheel.name))
            folders.uv.write_bytes(zipfile.ZipFile(wheel.name).read(f"uv-{version}.data/scripts/uv"))
    check_hash("uv", sha256_of(folders.uv), sha256)
    folders.uv.chmod(0o755)


def relocate() -> None:
    """Replace the folder and the tools, such as clang, that a standalone Python was built with."""
    tools = {
        r"clang\+\+|/usr/bin/\w+-linux-gnu-g\+\+": "c++",
        r"clang|/usr/bin/\w+-linux-gnu-gcc": "cc",
        r"/tools/[\w/-]+/llvm-ar": "ar",
        r"/install": sys.base_prefix,
    }
    for path in Path(sysconfig.get_path("stdlib")).glob("_sysconfigdata_*.py"):
        text = path.read_text()
        for old, new in tools.items():
            text = re.sub(rf"""(?<=['" ])(?:{old})(?=['" /])""", new, text)
        path.write_text(text)


def obtain_wheels(folders: Folders) -> list[Path]:
    """Return the paths of the wheels that the step's folder lists, after downloading those that it lacks."""
    lines = (folders.step / "wheels.txt").read_text().splitlines()
    listed = [line.split(" ", 3) for line in lines if not line.startswith("#")]
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda words: obtain(folders, *words), listed))


def install(folders: Folders, wheels: list[Path], *where: str | Path) -> None:
    if wheels:
        arguments = ("pip", "install", "--no-deps", "--python", folders.venv, *where, *wheels)
        # Some makers add a label to a wheel's name that its metadata lacks. The hash has vouched for it.
        run_uv(folders, *arguments, UV_SKIP_WHEEL_FILENAME_CHECK="1")


def stage(folders: Folders, wheels: list[Path]) -> None:
    """Install wheels into the folder that becomes a layer."""
    prefix = folders.out / VENV
    install(folders, wheels, "--prefix", prefix)
    for litter in prefix.glob(".lock"):
        litter.unlink()
    write_bytecode(prefix / SITE, staged_in=folders.out)
    level(folders.out)


def build_source(folders: Folders, *words: str) -> None:
    source = dict(word.split("=", 1) for word in words)
    secrets = read_secrets(folders)
    of_the_build = {**os.environ, **secret_variables(secrets)}

    # The indexes' logins serve the downloads, and are not handed to the source's own code.
    os.environ.update(secrets)
    install(folders, obtain_wheels(folders))
    folder = place_source(folders, source)
    os.environ.clear()
    os.environ.update(of_the_build)

    # torch comes in several mounted layers. Links join them, and the loader is told where they now are.
    site = folders.site
    for layer in sorted(folders.layers.glob("*")):
        link_into(layer / SITE, site)
    libraries = [str(folder) for folder in sorted(site.glob("nvidia/*/lib"))]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [*libraries, os.environ.get("LD_LIBRARY_PATH")]))

    with tempfile.TemporaryDirectory() as out:
        options = ("--wheel", "--no-build-isolation", "--python", folders.venv, "--out-dir", out)
        run_uv(folders, "build", *options, folder, **build_variables(source.get("version")))
        stage(folders, list(Path(out).glob("*.whl")))
    remove_credentials(folders.out / VENV / SITE)
    level(folders.out)


def link_into(source: Path, target: Path) -> None:
    for path in sorted(source.rglob("*")):
        link = target / path.relative_to(source)
        if path.is_dir():
            link.mkdir(exist_ok=True)
        elif not link.exists():
            link.symlink_to(path)


def main(arguments: list[str]) -> None:
    folders, (action, *rest) = split_root(arguments)
    if action == "source":
        build_source(folders, *rest)
    elif action == "python":
        os.environ.update(read_secrets(folders))
        prepare_python(folders, *rest)
    else:
        os.environ.update(read_secrets(folders))
        stage(folders, obtain_wheels(folders))


if __name__ == "__main__":
    main(sys.argv[1:])
