"""`audit` with a scanner. The scanners are stand-ins, since the real ones download their databases."""

import shlex
import sys

import pytest

from envlock.image.base.contents import OsPackage
from envlock.image.scanners import scan, system_packages
from envlock.model.build_inputs import AptPackage, BuildInputs
from envlock.model.errors import SurroundingsError
from envlock.model.lock import Lock
from envlock.model.versions import Dotted
from tests.support.apt import Archive
from tests.support.bases import derive
from tests.support.tools import free_port

# As the real ones do, it matches by source package, and as Trivy, it knows no distro by os-release.
SCANNER = """
import json, pathlib, re, sys

is_grype = sys.argv[0].endswith("grype")
root = pathlib.Path(sys.argv[1].removeprefix("dir:") if is_grype else sys.argv[-1])
status = (root / "var/lib/dpkg/status").read_text()
flaws = {"tls": [("CVE-1", "2"), ("CVE-2", None)], "tool": [("CVE-3", "9")]}
listed = re.findall(r"Package: (.+)\\n.+\\n.+\\nSource: (\\S+).*\\nVersion: (.+)", status)
found = [
    (name, version, id, fix)
    for name, source, version in listed
    for id, fix in flaws.get(source, [])
    if not fix or version < fix
]
if is_grype:
    distro = re.match(r"ID=(.+)", (root / "etc/os-release").read_text())[1]
    matches = [
        {
            "vulnerability": {"id": id, "severity": "High", "fix": {"versions": [fix] if fix else []}},
            "artifact": {"name": name, "version": version},
        }
        for name, version, id, fix in found
    ]
    print(json.dumps({"matches": matches, "distro": {"name": distro}}))
else:
    marks = {"debian": "etc/debian_version", "ubuntu": "etc/lsb-release"}
    distro = next((name for name, path in marks.items() if (root / path).exists()), "none")
    listed = [
        {"VulnerabilityID": id, "PkgName": name, "InstalledVersion": version, "Severity": "HIGH"}
        | ({"FixedVersion": fix} if fix else {})
        for name, version, id, fix in found
    ]
    print(json.dumps({"Metadata": {"OS": {"Family": distro}}, "Results": [{"Vulnerabilities": listed}]}))
"""


@pytest.fixture
def install(tmp_path, monkeypatch):
    folder = tmp_path / "scanners"
    folder.mkdir()
    monkeypatch.setenv("PATH", str(folder), prepend=":")

    def write(name, code=SCANNER):
        (folder / name).write_text(f"#!{sys.executable} -IS\n{code}")
        (folder / name).chmod(0o755)

    return write


@pytest.mark.parametrize("scanner", ["grype", "trivy"])
@pytest.mark.parametrize("distro", ["ubuntu22.04", "debian12"])
def test_a_locked_deb_is_scanned_under_its_source_in_place_of_the_bases(install, scanner, distro):
    install(scanner)
    deb = AptPackage("libtls3", "2", "pool/updates/main/t/tls/libtls3_2_amd64.deb", "0" * 64, 1)
    lock = Lock("", Dotted("550"), "base", build=BuildInputs(apt=(deb,)))
    in_base = [OsPackage("libtls3", "1", "amd64", "tls"), OsPackage("tool", "1", "amd64", "")]

    found = scan(scanner, distro, system_packages(lock, in_base))

    assert [(each.package, each.id, each.fixed_in, each.severity) for each in found] == [
        ("libtls3", "CVE-2", (), "high"),
        ("tool", "CVE-3", ("9",), "high"),
    ]


@pytest.mark.parametrize(
    "code",
    ["exit('failed to load vulnerability db')", """print('{"matches": [], "distro": {"name": ""}}')"""],
)
def test_a_scanner_that_checked_nothing_gives_no_clean_report(install, code):
    install("grype", code)

    with pytest.raises(SurroundingsError):
        scan("grype", "debian12", [OsPackage("tool", "1", "amd64", "")])


@pytest.mark.engine
def test_the_printed_command_mends_a_package_of_the_base(
    cli, index, solve, install, engine, local_base, tmp_path, monkeypatch
):
    monkeypatch.setenv("ENVLOCK_REGISTRY_MIRROR", f"http://127.0.0.1:{free_port()}")
    install("grype")
    with Archive(tmp_path / "debs") as archive:
        archive.publish("tls", "1")
        archive.publish("tool", "1")
        script = f"{archive.sources}; apt-get update && apt-get install -y tls tool"
        base = derive(engine, local_base, "own:flawed", script=script, network="host")
        solve.locks(torch=False, python="3.11", more=f'[image]\nbase = "{base}"')
        archive.publish("tls", "2")

        found = {each["id"]: each for each in cli("audit", "--json").json["vulnerabilities"]}
        assert "do not offer" in found["CVE-3"]["obstacle"]
        assert cli(*shlex.split(found["CVE-1"]["command"])[1:]).code == 0

    solve.write(
        torch=False, python="3.11", more=f'[image]\nbase = "{base}"\n[audit.ignore]\nCVE-3 = "unused"'
    )
    ran = cli("audit", "--json")
    assert (ran.code, ran.codes()) == (0, ["vulnerability-unfixed", "vulnerability-ignored"])
