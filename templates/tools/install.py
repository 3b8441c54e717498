"""The steps of an envlock build that run inside the engine. Standard library only; Python 3.7 and later.

install.py python VERSION SHA256    get uv, make the environment, and stage Python
install.py wheels                   stage the wheels that the step's folder lists
install.py source NAME=VALUE...     build a source with the wheels that the step's folder lists, and stage it
"""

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

from download import STEP, check_hash, links, obtain, save, sha256_of, use_secrets
from layer import OUT, STEADY, level, write_bytecode
from sources import build_variables, place_source

UV = Path("/opt/envlock/uv")
VENV = Path("/opt/venv")
STANDALONE = Path("/opt/python")
SITE = Path("lib", "python{}.{}".format(*sys.version_info), "site-packages")
MOUNTED = Path("/run/layers")


def uv(*arguments, **variables):
    command = [str(word) for word in (UV, *arguments, "--offline", "--no-cache", "--no-config")]
    code = subprocess.call(command, env={**os.environ, **STEADY, **variables})
    if code:
        sys.exit(code)


def prepare_python(version, sha256):
    get_uv(version, sha256)
    is_standalone = STANDALONE in Path(sys.executable).parents
    if is_standalone:
        relocate()
        write_bytecode(Path(sysconfig.get_path("stdlib")), ("site-packages", "test", "idlelib", "turtledemo"))
    uv("venv", "--quiet", "--clear", "--no-project", "--python", sys.executable, VENV)

    # Python's own lookup of the user fails for a uid that has no line in /etc/passwd.
    shutil.copyfile(str(STEP / "any_user.py"), str(VENV / SITE / "_envlock_any_user.py"))
    (VENV / SITE / "_envlock_any_user.pth").write_text("import _envlock_any_user\n")
    write_bytecode(VENV / SITE)
    for folder in [STANDALONE, VENV] if is_standalone else [VENV]:
        shutil.copytree(str(folder), f"{OUT}{folder}", symlinks=True)
    level()


def get_uv(version, sha256):
    if (STEP / "uv").is_file():
        shutil.copyfile(str(STEP / "uv"), str(UV))
    else:
        fitting = rf"uv-{re.escape(version)}-.*manylinux(2014|_2_17)_{platform.machine()}.*"
        url = next((url for url, file in links("uv", "pypi") if re.fullmatch(fitting, file)), None)
        if url is None:
            sys.exit(f"Failed to download uv {version}: the index does not list it")
        with tempfile.NamedTemporaryFile() as wheel:
            save(url, Path(wheel.name))
            UV.write_bytes(zipfile.ZipFile(wheel.name).read(f"uv-{version}.data/scripts/uv"))
    check_hash("uv", sha256_of(UV), sha256)
    UV.chmod(0o755)


def relocate():
    """A standalone Python still names the folder and the tools that it was built with, such as clang."""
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


def listed_wheels():
    lines = [line.split(" ", 3) for line in (STEP / "wheels.txt").read_text().splitlines() if line[:1] != "#"]
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(lambda words: obtain(*words), lines))


def install(wheels, *where):
    if wheels:
        # Some makers add a label to a wheel's name that its metadata lacks. The hash has vouched for it.
        uv("pip", "install", "--no-deps", "--python", VENV, *where, *wheels, UV_SKIP_WHEEL_FILENAME_CHECK="1")


def stage(wheels):
    prefix = Path(f"{OUT}{VENV}")
    install(wheels, "--prefix", prefix)
    for litter in prefix.glob(".lock"):
        litter.unlink()
    write_bytecode(prefix / SITE)
    level()


def build_source(*words):
    source = dict(word.split("=", 1) for word in words)
    without_secrets = dict(os.environ)
    use_secrets()
    install(listed_wheels())
    folder = place_source(**source)
    os.environ.clear()
    os.environ.update(without_secrets)

    # torch comes in several mounted layers. Links join them, and the loader is told where they now are.
    for layer in sorted(MOUNTED.glob("*")):
        link_into(layer / SITE, VENV / SITE)
    libraries = [str(folder) for folder in sorted((VENV / SITE).glob("nvidia/*/lib"))]
    os.environ["LD_LIBRARY_PATH"] = ":".join(filter(None, [*libraries, os.environ.get("LD_LIBRARY_PATH")]))
    with tempfile.TemporaryDirectory() as out:
        options = ("--wheel", "--no-build-isolation", "--python", VENV, "--out-dir", out)
        uv("build", *options, folder, **build_variables(source.get("version")))
        stage(list(Path(out).glob("*.whl")))


def link_into(source, target):
    for path in sorted(source.rglob("*")):
        link = target / path.relative_to(source)
        if path.is_dir():
            link.mkdir(exist_ok=True)
        elif not link.exists():
            link.symlink_to(path)


if __name__ == "__main__":
    action, *rest = sys.argv[1:]
    if action == "source":
        build_source(*rest)
    elif action == "python":
        use_secrets()
        prepare_python(*rest)
    else:
        use_secrets()
        stage(listed_wheels())
