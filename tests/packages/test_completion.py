"""`solve` adds what the wheels need of the system, and says for whom."""

import os

from tests.support.wheels import LINUX, make_wheel, shared_object

NO_TORCH = {"torch": False, "gpu": "H100", "driver": "580"}


def native(index, name, *needed, **more):
    files = {f"{name}/_core.abi3.so": shared_object("libc.so.6", *needed), **more}
    make_wheel(index.pypi, name, "1.0", files=files, tag=LINUX)


def test_what_a_module_links_is_added_and_what_a_plugin_links_is_not(cli, solve, index):
    native(index, "viewer", "libGL.so.1", **{"viewer/plugins/libqxcb.so": shared_object("libxcb.so.1")})

    solve.locks("viewer", **NO_TORCH)

    assert list(solve.lock.system) == ["libgl1"]
    assert "viewer" in cli("why", "libgl1").out
    assert cli("report").code == 0
    assert "libgl1" in (cli.folder / "envlock-report.html").read_text()


def test_manual_names_what_is_lacking_and_adds_nothing(solve, index):
    native(index, "viewer", "libGL.so.1")

    ran = solve("viewer", more='[image]\nsystem = "manual"', **NO_TORCH)

    assert "system-missing" in ran.codes("warning") and "libgl1" in ran.out
    assert not solve.lock.system
    for judged in (ran, solve.cli("solve", "--check", "--json"), solve.cli("check", "--json")):
        assert (judged.code, judged.json["verdict"]) == (4, "unknown")

    assert solve("viewer", more='[image]\nsystem = "manual"\napt = ["libgl1"]', **NO_TORCH).code == 0
    assert solve.cli("solve", "--check").code == 0


def test_a_library_with_no_known_package_is_a_finding(solve, index):
    native(index, "odd", "libnobody.so.7")
    assert "system-library-unknown" in solve("odd", **NO_TORCH).codes("warning")


def test_two_wheels_that_write_one_file(solve, index):
    def writing(name, path):
        make_wheel(index.pypi, name, "1.0", files={path: os.urandom(400).hex()})

    for name in ("opencv-python", "opencv-python-headless", "left", "right"):
        writing(name, "cv2/__init__.py")
    for name in ("one", "two"):
        writing(name, "build_backend.py")

    assert len(solve.locks("opencv-python", "opencv-python-headless", **NO_TORCH)) == 1
    assert solve("left", "right", **NO_TORCH).codes("error") == ["package-files-clash"]
    stray = solve("one", "two", **NO_TORCH)
    assert (stray.code, stray.codes("warning")) == (0, ["package-files-clash"])


def test_only_a_related_wheel_lends_a_library(solve, index):
    native(index, "booster", "libgomp.so.1")
    native(index, "stranger", **{"stranger/lib/libgomp.so.1": shared_object()})

    solve.locks("booster", "stranger", **NO_TORCH)

    assert list(solve.lock.system) == ["libgomp1"]
