"""From wheels to a layer, with no engine: uv's files, steady bytes, and bad wheels."""

import gzip
import hashlib
import random
import struct
import subprocess
import zipfile
import zlib

import pytest

from envlock.binaries.soname import Library, read_soname, stub_library
from envlock.image.assemble.image import image_of
from envlock.image.assemble.store import store_folder
from envlock.model.errors import Refusal
from tests.support.layers import PYTHON, compare_with_uv, splice, spliced_files
from tests.support.tools import need_tool
from tests.support.wheels import make_wheel

SITE = f"lib/python{PYTHON}/site-packages"
LARGE = b"".join(hashlib.sha256(b"%d" % (number % 9000)).hexdigest().encode() for number in range(40_000))
ENTRY_POINTS = """
[console_scripts]
odd-run = odd.cli:App.main [extra]
pip3 = odd:main
pip3.1 = odd:main
[gui_scripts]
Odd_View=odd:view
[other]
plugin = odd:plugin
"""
ODD_FILES = {
    "odd/__init__.py": "",
    "odd/large.so": LARGE,
    "odd/a b é.txt": "x",
    f"odd/{'long/' * 30}name.py": "x = 1\n",
    "Odd_Name-1.0.dist-info/entry_points.txt": ENTRY_POINTS,
    "Odd_Name-1.0.data/scripts/tool": "#!pythonw -u\r\nprint(1)\n",
    "Odd_Name-1.0.data/scripts/binary": LARGE,
    "Odd_Name-1.0.data/scripts/odd-run": "#!python\nreplaced by the launcher\n",
    "Odd_Name-1.0.data/headers/odd.h": "int x;",
    "Odd_Name-1.0.data/data/share/odd/page.1": "text",
    "Odd_Name-1.0.data/purelib/pure.py": "",
    "Odd_Name-1.0.data/platlib/odd/native.py": "",
}


def odd_wheel(folder):
    """A wheel with every part that an installer treats specially, and files that its RECORD omits."""
    wheel = make_wheel(folder, "Odd_Name", "1.0", files=ODD_FILES)
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.getinfo("Odd_Name-1.0.dist-info/RECORD").external_attr = 0o100777 << 16
        archive.writestr(zipfile.ZipInfo("odd/stored.bin"), LARGE, zipfile.ZIP_STORED)
        archive.writestr(zipfile.ZipInfo("odd/empty/"), "")
        archive.writestr(zipfile.ZipInfo("odd/a,b"), "")
        for name, mode in (("odd/program", 0o100750), ("odd/link", 0o120644)):
            member = zipfile.ZipInfo(name)
            member.external_attr = mode << 16
            archive.writestr(member, "large.so")
    return wheel


def refusal_of(*wheels):
    before = set(store_folder().glob("*/*"))
    with pytest.raises(Refusal) as caught:
        splice(*wheels)
    assert set(store_folder().glob("*/*")) == before
    (finding,) = caught.value.findings
    assert finding.code == "wheel-malformed"
    return finding.message


def with_one_stream(folder, deflated, contents, size=None):
    """A wheel whose bad/data is the given deflate stream, and is declared to hold `contents`."""
    wheel = make_wheel(folder, "bad", "1.0")
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("bad/data", deflated, zipfile.ZIP_STORED)
        member = archive.getinfo("bad/data")
        member.compress_type = zipfile.ZIP_DEFLATED
        member.CRC = zlib.crc32(contents)
        member.file_size = size or len(contents)
    return wheel


def deflate(data):
    return zlib.compress(data, wbits=-15)


def stored_blocks(data):
    """A deflate stream that owes nothing to this machine's zlib."""
    pieces = [data[start : start + 60_000] for start in range(0, len(data), 60_000)]
    blocks = [struct.pack("<BHH", 0, len(piece), len(piece) ^ 0xFFFF) + piece for piece in pieces]
    return b"".join(blocks) + b"\x01\0\0\xff\xff"


def test_the_files_are_those_that_uv_installs(tmp_path):
    wheels = [odd_wheel(tmp_path), make_wheel(tmp_path, "plain", "2.0")]

    files, expected = compare_with_uv(wheels, tmp_path)

    assert files == expected
    assert {"bin/odd-run", f"bin/pip{PYTHON}", "share/odd/page.1", f"{SITE}/odd/large.so"} <= set(files)


def test_a_large_file_is_copied_as_the_wheel_has_it_and_other_tools_read_the_layer(tmp_path):
    layer = splice(odd_wheel(tmp_path))

    blob = layer.file.read_bytes()
    assert deflate(LARGE) in blob
    assert layer.digest == f"sha256:{hashlib.sha256(blob).hexdigest()}"
    assert layer.diff_id == f"sha256:{hashlib.sha256(gzip.decompress(blob)).hexdigest()}"
    subprocess.run(["tar", "-xzf", layer.file, "-C", tmp_path], check=True)
    assert (tmp_path / "opt/venv" / SITE / "odd" / ("long/" * 30) / "name.py").read_text() == "x = 1\n"
    assert (tmp_path / "opt/venv" / SITE / "odd/large.so").read_bytes() == LARGE


def test_a_layer_has_the_same_digest_on_every_machine(tmp_path):
    """If this fails after a deliberate change, raise LAYER_FORMAT along with these digests."""
    words = random.Random(1).choices([b"def ", b"return ", b"tensor", b"\n    ", b"(x)", b"0.5"], k=500_000)
    text = b"".join(words)
    small = {f"text/{start}.py": text[start : start + 200_000] for start in range(0, len(text), 200_000)}
    wheels = [
        make_wheel(tmp_path, "text", "1.0", files=small),
        with_one_stream(tmp_path, stored_blocks(LARGE), LARGE),
    ]

    layer = splice(*wheels, python="3.12")

    assert layer.diff_id == "sha256:ec419d4bb276d550b70c1f43810df2cc7ca8daa682be77712139b4699bcb061d"
    assert layer.digest == "sha256:dd42e7d5f489fc4d01a607baefed9f2446f8e3d96848c0c1358966804676431e"
    image = image_of({"architecture": "amd64", "os": "linux"}, [layer._replace(key="key")])
    assert image.digest == "sha256:822747d7cc368e82844a2562de4e386f06bf7d40c0bd81d89acba0e98808d6e7"


def test_where_two_wheels_have_a_path_it_is_written_once(tmp_path):
    wheels = [make_wheel(tmp_path, name, "1.0", files={"shared/x.py": name}) for name in ("first", "second")]

    assert spliced_files(splice(*wheels))[f"{SITE}/shared/x.py"][1] == hashlib.sha256(b"first").hexdigest()


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("../../../../../etc/passwd", "leads out"),
        ("/etc/passwd", "leads out"),
        ("bad\\..\\x", "leads out"),
        ("bad-1.0.data/data/../x", "leads out"),
        ("torch/.wh.lib", "would delete"),
        ("bad-1.0.data/scripts/python3", "part of the venv"),
        ("bad-1.0.data/data/lib64/x", "part of the venv"),
        ("bad-1.0.data/data/pyvenv.cfg", "part of the venv"),
        ("bad-1.0.data/other/x", "in no folder"),
        ("bad/x/y", "both a file and a folder"),
        ("bad/./x", "two different files"),
        ("other-1.0.dist-info/METADATA", "2 .dist-info folders"),
    ],
)
def test_a_path_that_is_not_the_wheels_to_write_is_refused(tmp_path, path, cause):
    wheel = make_wheel(tmp_path, "bad", "1.0", files={"bad/x": "", path: "text"})

    message = refusal_of(wheel)

    assert message.startswith(f"{wheel.name} cannot be installed") and cause in message


@pytest.mark.parametrize("line", ["../../x = a:b", "python = a:b", "run = not an entry point", "run"])
def test_a_bad_entry_point_is_refused(tmp_path, line):
    files = {"bad-1.0.dist-info/entry_points.txt": f"[console_scripts]\n{line}\n"}

    assert refusal_of(make_wheel(tmp_path, "bad", "1.0", files=files))


@pytest.mark.parametrize(
    ("deflated", "contents", "size", "cause"),
    [
        (deflate(bytes(2**25)), bytes(2**19), None, "more than the 524288 bytes"),
        (deflate(bytes(2**25)), bytes(2**25), 100, "CRC"),
        (deflate(b"short"), b"short", 100, "shorter than it declares"),
        (deflate(LARGE), LARGE[::-1], None, "checksum"),
        (deflate(LARGE) + gzip.compress(b"more"), LARGE, None, "bytes after its end"),
        (deflate(LARGE)[:-100], LARGE, None, "cut short"),
        (b"\xff" * 100, LARGE, None, "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_is_not_what_it_declares_is_refused(tmp_path, deflated, contents, size, cause):
    assert cause in refusal_of(with_one_stream(tmp_path, deflated, contents, size))


def test_a_file_that_is_no_wheel_is_refused(tmp_path):
    (tmp_path / "x.whl").write_text("<html>")

    assert "not a zip file" in refusal_of(tmp_path / "x.whl")


def test_a_stub_has_the_name_of_the_real_library(tmp_path):
    real = tmp_path / "libreal.so"
    subprocess.run(
        [need_tool("gcc"), "-shared", "-Wl,-soname,libother.so.7", "-xc", "/dev/null", "-o", real], check=True
    )
    with real.open("rb") as stream:
        library = read_soname(stream)
    real.write_bytes(stub_library(*library))

    with real.open("rb") as stream:
        assert read_soname(stream) == library == Library("libother.so.7", library.machine)
    subprocess.run([need_tool("ldconfig"), "-n", tmp_path], check=True)
    assert (tmp_path / "libother.so.7").is_symlink()
