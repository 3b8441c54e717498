"""Messages are for people. With every one of them garbled, envlock decides just as before."""

import pytest

from envlock.model import findings
from tests.support.index import Index
from tests.support.wheels import make_torch, make_wheel

PROSE = {"message", "fix", "reason", "description", "held_by"}
CONFLICT = """
[[pools]]
gpus = ["V100"]
driver = "470"
[[pools]]
gpus = ["B200"]
driver = "580"
[torch]
version = "2.11.0+cu130"
"""


def garble_messages(monkeypatch):
    real = findings.Finding

    def garbled(code, severity, layer, message, fix=None, **rest):
        return real(code, severity, layer, message[::-1], fix and fix[::-1], **rest)

    monkeypatch.setattr(findings, "Finding", garbled)


def decisions(data):
    if isinstance(data, dict):
        return {key: decisions(value) for key, value in data.items() if key not in PROSE}
    return [decisions(item) for item in data] if isinstance(data, list) else data


def same_when_garbled(cli, monkeypatch, *command):
    plain = cli(*command, "--json").json
    garble_messages(monkeypatch)
    garbled = cli(*command, "--json").json
    assert garbled != plain
    assert decisions(garbled) == decisions(plain)
    return plain, garbled


@pytest.mark.parametrize(
    ("torch", "package", "best"),
    [
        ("2.1.0+cu121", "numpy==2.0.0", "numpy<2"),
        ("2.8.0+cu128", "torchvision==0.20.0", "torchvision==0.23.0"),
    ],
)
def test_the_repairs_stay(cli, monkeypatch, torch, package, best):
    _, garbled = same_when_garbled(cli, monkeypatch, "check", "--torch", torch, "--package", package)
    assert garbled["repairs"][0]["changes"][0]["value"] == best


def test_a_conflict_and_its_fixes_stay(cli, monkeypatch):
    cli.write(CONFLICT)
    plain, garbled = same_when_garbled(cli, monkeypatch, "solve", "--stack-only")
    assert plain["conflict"]["fixes"]
    assert garbled["conflict"]["fixes"] == plain["conflict"]["fixes"]


def test_what_holds_a_package_back_stays(cli, monkeypatch, tmp_path):
    cli.write(
        '[[pools]]\ngpus = ["A100"]\n[torch]\nversion = "2.1.0+cu121"\n[python]\npackages = ["numpy"]\n'
    )
    with Index(tmp_path / "index") as index:
        make_torch(index.pypi, "2.1.0", "cu121", local=False)
        for version in ("1.26.4", "2.0.0"):
            make_wheel(index.pypi, "numpy", version)
        index.use(monkeypatch)
        assert cli("solve", "--no-registry").code == 0
        plain, garbled = same_when_garbled(cli, monkeypatch, "outdated")
    assert garbled["elements"][-1]["held_by"] == plain["elements"][-1]["held_by"][::-1]
