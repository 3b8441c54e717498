"""`solve --upgrade NAME==VERSION` moves one thing to one version, and later solves keep it there."""

import pytest

from tests.support.wheels import make_torch, make_wheel

pytestmark = pytest.mark.slow

H100 = {"gpu": "H100", "driver": "570"}
FROM_PYPI = 'source = "pypi"'


@pytest.fixture(autouse=True)
def _published(index):
    for version in ("2.8.0", "2.9.1", "2.10.0"):
        make_torch(index.pypi, version, "cu128", local=False)
    for version in ("1.0", "2.0", "3.0"):
        make_wheel(index.pypi, "leaf", version)
    make_wheel(index.pypi, "app", "1.0", requires=["leaf>=2"])


@pytest.mark.parametrize(
    ("upgrade", "moved"),
    [
        ("torch==2.9.1", {"torch": "2.9.1"}),
        ("torch==2.8.0+cu128", {"torch": "2.8.0"}),
        ("Leaf==2.0", {"leaf": "2.0"}),
    ],
)
def test_it_moves_and_stays(solve, upgrade, moved):
    before = solve.locks("app", **H100, torch=FROM_PYPI)
    assert before == {"app": "1.0", "leaf": "3.0", "torch": "2.10.0"}

    assert solve.again("--upgrade", upgrade).code == 0
    assert solve.versions == before | moved

    assert solve.cli("solve", "--check").code == 0
    assert solve.again().json["changed"] is False


def test_python_moves_to_one_version(cli):
    cli.write('[[pools]]\ngpus = ["H100"]\n')
    assert cli("solve", "--stack-only").code == 0
    for flags in (["--upgrade", "python==3.13"], []):
        assert cli("solve", "--stack-only", "--json", *flags).json["lock"]["python"] == "3.13"


def test_a_version_that_cannot_be_had_changes_nothing(solve):
    solve.locks("app", **H100, torch=f'{FROM_PYPI}\nversion = ">=2.9"')
    before = solve.cli.file.read_bytes()

    for upgrade, code, said in [
        ("leaf==1.0", 1, "leaf>=2"),
        ("leaf==9.0", 1, "leaf==9.0"),
        ("torch==2.11.0", 1, "torch==2.11.0"),
        ("torch==2.8.0", 2, "torch.version"),
        ("python==3.13", 2, "python.version"),
        ("image==12.8", 2, "alone"),
        ("leaf==", 2, "not a version"),
        ("leaf>=2", 2, "NAME==VERSION"),
        ("laef", 2, "did you mean"),
    ]:
        ran = solve.again("--upgrade", upgrade)
        assert (ran.code, said in ran.out) == (code, True), (upgrade, ran.out)
    assert solve.cli.file.read_bytes() == before
