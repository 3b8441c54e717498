"""Unpacking a source archive."""

import io
import os
import tarfile
import zipfile

import pytest

from envlock.model.errors import InputError
from envlock.packages.sources.archives import unpack


def tar_of(path, *members):
    """Each member is a name with its bytes, or with the text that it links to."""
    with tarfile.open(path, "w:gz") as archive:
        for name, content in members:
            entry = tarfile.TarInfo(name)
            if isinstance(content, str):
                entry.type, entry.linkname = tarfile.SYMTYPE, content
                archive.addfile(entry)
            else:
                entry.size = len(content)
                archive.addfile(entry, io.BytesIO(content))
    return path


def test_a_zip_loses_its_top_folder_and_keeps_what_is_executable(tmp_path):
    script = zipfile.ZipInfo("ops-1/build.sh")
    script.external_attr = 0o755 << 16
    with zipfile.ZipFile(tmp_path / "ops.zip", "w") as archive:
        archive.mkdir("ops-1")
        archive.writestr(script, "true")
        archive.writestr("ops-1/setup.py", "pass")

    assert unpack(tmp_path / "ops.zip", tmp_path / "out") == ["build.sh", "setup.py"]
    assert [os.access(tmp_path / "out" / name, os.X_OK) for name in ("build.sh", "setup.py")] == [True, False]


def test_a_link_stays_a_link(tmp_path):
    archive = tar_of(tmp_path / "ops.tar.gz", ("README", b"text"), ("docs/index", "../README"))

    unpack(archive, tmp_path / "out")

    assert (tmp_path / "out/docs/index").is_symlink()
    assert (tmp_path / "out/docs/index").read_text() == "text"


def test_nothing_is_written_through_a_link_that_leaves_the_folder(tmp_path):
    archive = tar_of(tmp_path / "ops.tar.gz", ("away", str(tmp_path)), ("away/planted", b"text"))

    with pytest.raises(InputError, match="lies outside"):
        unpack(archive, tmp_path / "out")
    assert list(tmp_path.iterdir()) == [archive]


@pytest.mark.parametrize("name", ["ops.zip", "ops.tar.gz"])
def test_a_damaged_archive_is_bad_input(tmp_path, name):
    (tmp_path / name).write_bytes(b"not an archive")

    with pytest.raises(InputError, match="not a usable archive"):
        unpack(tmp_path / name, tmp_path / "out")
