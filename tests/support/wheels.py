"""Small wheels that install for real, and stand-ins for torch's family."""

import base64
import hashlib
import struct
import zipfile
from pathlib import Path

PURE = "py3-none-any"
LINUX = "py3-none-manylinux_2_17_x86_64"


def make_wheel(folder, name, version, *, requires=(), files=None, tag=PURE, requires_python=None, extras=()):
    """Write a wheel and return its path. `files` maps paths to text or bytes; the default is one module."""
    stem = name.replace("-", "_")
    info = f"{stem}-{version}.dist-info"
    headers = [("Metadata-Version", "2.1"), ("Name", name), ("Version", version)]
    headers += [("Requires-Python", requires_python)] if requires_python else []
    headers += [("Provides-Extra", extra) for extra in extras]
    headers += [("Requires-Dist", requirement) for requirement in requires]
    members = dict({f"{stem}/__init__.py": f'__version__ = "{version}"\n'} if files is None else files)
    members[f"{info}/METADATA"] = "".join(f"{key}: {value}\n" for key, value in headers)
    members[f"{info}/WHEEL"] = (
        f"Wheel-Version: 1.0\nRoot-Is-Purelib: {str(tag == PURE).lower()}\nTag: {tag}\n"
    )
    members = {path: data.encode() if isinstance(data, str) else data for path, data in members.items()}
    record = "".join(f"{path},sha256={_record_hash(data)},{len(data)}\n" for path, data in members.items())
    members[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    path = Path(folder) / f"{stem}-{version}-{tag}.whl"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members.items():
            archive.writestr(zipfile.ZipInfo(member), data, zipfile.ZIP_DEFLATED)
    return path


def _record_hash(data):
    return base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()


def make_torch(folder, version="2.14.1", suffix="cu126", *, local=True, requires=(), files=None, tag=LINUX):
    """A torch that imports and reports its build. `local=False` leaves +cuXXX off, as PyPI does."""
    cuda = None if suffix == "cpu" else f"{suffix[2:-1]}.{suffix[-1]}"
    members = {
        "torch/__init__.py": "from . import version\n\n__version__ = version.__version__\n",
        "torch/version.py": f"__version__ = '{version}+{suffix}'\ncuda = {cuda!r}\n",
        **(files or {}),
    }
    label = f"{version}+{suffix}" if local else version
    return make_wheel(folder, "torch", label, requires=requires, files=members, tag=tag)


def make_companion(folder, name, version, suffix="cu126", *, torch=None, local=True, tag=LINUX):
    """A torchvision or torchaudio built for `suffix`. `torch` is its specifier, if it declares one."""
    cuda = int(suffix[2:-1]) * 1000 + int(suffix[-1]) * 10
    members = {
        f"{name}/__init__.py": "from .version import __version__\n",
        f"{name}/version.py": f"__version__ = '{version}+{suffix}'\n",
        f"{name}/_C.so": shared_object("libtorch_cpu.so", f"libcudart.so.{cuda // 1000}"),
    }
    label = f"{version}+{suffix}" if local else version
    return make_wheel(
        folder, name, label, requires=[f"torch{torch}"] if torch else [], files=members, tag=tag
    )


def make_library(folder, name, version, *sonames):
    """One of NVIDIA's library wheels: nvidia-cudnn-cu12 installs nvidia/cudnn/lib/libcudnn.so.9."""
    part = name.removeprefix("nvidia-").rpartition("-cu")[0].replace("-", "_") or "cu13"
    members = {f"nvidia/{part}/lib/{soname}": shared_object() + name.encode() for soname in sonames}
    return make_wheel(folder, name, version, files=members, tag=LINUX)


def shared_object(*needed, symbols=(), code=b""):
    """An x86-64 ELF file with `code`, and then a dynamic table. It can be read, and cannot be loaded."""
    strings = b"\0" + b"".join(text.encode() + b"\0" for text in (*needed, *symbols))
    strings_at = 64 + 2 * 56 + len(code)
    dynamic_at = strings_at + len(strings)
    entries = [(1, strings.index(b"\0" + name.encode() + b"\0") + 1) for name in needed]
    entries += [(5, strings_at), (10, len(strings)), (0, 0)]
    dynamic = b"".join(struct.pack("<qQ", *entry) for entry in entries)
    size = dynamic_at + len(dynamic)
    header = struct.pack("<4s3B9xHHIQQQI6H", b"\x7fELF", 2, 1, 1, 3, 62, 1, 0, 64, 0, 0, 64, 56, 2, 64, 0, 0)
    load = struct.pack("<II6Q", 1, 4, 0, 0, 0, size, size, 4096)
    table = struct.pack("<II6Q", 2, 6, dynamic_at, dynamic_at, dynamic_at, len(dynamic), len(dynamic), 8)
    return header + load + table + code + strings + dynamic
