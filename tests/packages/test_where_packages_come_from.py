"""What a team's files say of a package's origin or version is followed, or refused by name."""

import hashlib
import sys

import pytest

from tests.support.index import Index
from tests.support.sources import make_sdist
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.slow

PROJECT = '[project]\nname = "app"\nversion = "1"\ndependencies = ["six"]\n'
POETRY = '[tool.poetry]\nname = "app"\nversion = "1"\n[tool.poetry.dependencies]\n'
POETRY_SOURCE = '[[tool.poetry.source]]\nname = "team"\nurl = "URL"\npriority = "explicit"\n'
UV_INDEX = '[[tool.uv.index]]\nname = "team"\nurl = "URL"\n'
UV_SOURCE = f'[tool.uv.sources]\nsix = {{ index = "team" }}\n{UV_INDEX}explicit = true\n'
OWN = 'project = "."'
FILE = 'requirements = ["r.txt"]'

# name: (the key, its files)
TEAMS_INDEX = {
    "uv's source": (OWN, {"pyproject.toml": PROJECT + UV_SOURCE}),
    "uv's index": (OWN, {"pyproject.toml": PROJECT + UV_INDEX}),
    "uv.toml": (OWN, {"pyproject.toml": PROJECT, "uv.toml": 'extra-index-url = ["URL"]'}),
    "Poetry": (
        OWN,
        {"pyproject.toml": POETRY + 'six = { version = "*", source = "team" }\n' + POETRY_SOURCE},
    ),
    "Poetry 2": (
        OWN,
        {
            "pyproject.toml": PROJECT
            + '[tool.poetry.dependencies]\nsix = { source = "team" }\n'
            + POETRY_SOURCE
        },
    ),
    "PDM": (OWN, {"pyproject.toml": PROJECT + '[[tool.pdm.source]]\nname = "team"\nurl = "URL"'}),
    "pixi": (OWN, {"pyproject.toml": PROJECT + '[tool.pixi.pypi-dependencies]\nsix = { index = "URL" }'}),
    "pip": (FILE, {"r.txt": "--extra-index-url URL\nsix"}),
    "a path package": (FILE, {"r.txt": "-e lib", "lib/pyproject.toml": PROJECT + UV_SOURCE}),
    "python.indexes": (f'{FILE}\nindexes = ["team"]', {"r.txt": "six"}),
}
# name: (what follows [project], the version of six that it gives)
VERSIONS = {
    "nothing": ("", "1.17.0"),
    "uv's prerelease": ('[tool.uv]\nprerelease = "allow"', "2.0a1"),
    "uv's find-links": ('[tool.uv]\nfind-links = ["wheels"]', "1.18.0"),
    "uv's exclusion": ('[tool.uv]\nexclude-dependencies = ["six"]', None),
    "uv's source for another system": (
        "[tool.uv.sources]\nsix = [{ path = 'gone', marker = 'sys_platform == \"darwin\"' }]",
        "1.17.0",
    ),
    "PDM's override": ('[tool.pdm.resolution.overrides]\nsix = "1.16.0"', "1.16.0"),
    "Poetry's limit": ('[tool.poetry.dependencies]\nsix = "~1.16"', "1.16.0"),
    "Poetry's prerelease": ("[tool.poetry.dependencies]\nsix = { allow-prereleases = true }", "2.0a1"),
    "pixi's override": ('[tool.pixi.pypi-options.dependency-overrides]\nsix = "<1.17"', "1.16.0"),
}


@pytest.fixture
def six(index):
    for tool in ("setuptools", "wheel"):
        make_wheel(index.pypi, tool, "80.0")
    return {version: make_wheel(index.pypi, "six", version) for version in ("1.16.0", "1.17.0", "2.0a1")}


@pytest.fixture
def team(tmp_path, six):
    with Index(tmp_path / "team") as served:
        make_wheel(served.pypi, "six", "1.0.0")
        yield served


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


def errors(ran):
    return [
        (each["code"], each["message"], each["fix"])
        for each in ran.json["findings"]
        if each["severity"] == "error"
    ]


def open_python(cli, keys):
    cli.write(f'torch = false\npools = [{{ gpus = ["H100"], driver = "580" }}]\n[python]\n{keys}\n')
    return cli("solve", "--no-registry", "--json")


@pytest.mark.parametrize("name", TEAMS_INDEX)
def test_a_teams_package_is_never_replaced_by_the_public_one(cli, solve, team, monkeypatch, name):
    key, files = TEAMS_INDEX[name]
    for file, text in files.items():
        cli.write(text.replace("URL", team.url), file)

    [(code, _, fix)] = errors(solve(torch=False, more=key))
    assert code == "index-not-set" and "ENVLOCK_EXTRA_INDEXES" in fix

    monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", f"team={team.url}")
    assert solve.locks(torch=False, more=key)["six"] == "1.0.0"


def test_an_index_that_lacks_its_package_does_not_hand_over_to_pypi(cli, solve, team, monkeypatch):
    cli.write(PROJECT + UV_SOURCE.replace("URL", team.url), "pyproject.toml")
    monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", f"team={team.url_of('empty')}")
    assert solve(torch=False, more=OWN).codes("error") == ["package-not-found"]


def test_a_lock_goes_stale_when_its_package_is_given_an_index(cli, solve, team):
    cli.write(PROJECT, "pyproject.toml")
    solve.locks(torch=False, more=OWN)
    cli.write(PROJECT + UV_SOURCE.replace("URL", team.url), "pyproject.toml")
    assert cli("solve", "--check", "--json").codes("error") == ["lock-stale"]


def test_indexes_that_decide_nothing_stop_no_solve(cli, solve, six):
    cli.write(
        PROJECT + UV_INDEX.replace("URL", "https://corp.example/simple") + "explicit = true", "pyproject.toml"
    )
    cli.write(
        "-i https://mirrors.example/simple\n--extra-index-url https://x.example/pytorch/whl/cu118", "r.txt"
    )
    ran = solve(torch=False, more=f"{OWN}\n{FILE}")
    assert (ran.code, ran.codes("note").count("requirement-ignored")) == (0, 2)


@pytest.mark.parametrize("variable", ["PIP_EXTRA_INDEX_URL", "UV_INDEX", "PIP_CONFIG_FILE", "UV_CONFIG_FILE"])
def test_an_index_of_this_machines_pip_or_uv_is_not_passed_over(
    cli, solve, index, team, monkeypatch, variable
):
    files = {
        "PIP_CONFIG_FILE": cli.write(f"[global]\nextra-index-url = {team.url}", "pip.conf"),
        "UV_CONFIG_FILE": cli.write(f'[[index]]\nurl = "{team.url}"', "settings.toml"),
    }
    monkeypatch.delenv("ENVLOCK_INDEX_URL")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("PIP_INDEX_URL", index.url)
    monkeypatch.setenv("PIP_CONFIG_FILE", "/dev/null")
    monkeypatch.setenv(variable, str(files.get(variable, team.url)))
    [(code, message, _)] = errors(solve("six", torch=False))
    assert (code, message.split()[0]) == ("index-not-set", "six")

    # An index that keeps a copy of PyPI's package changes nothing.
    make_wheel(team.pypi, "six", "1.16.0")
    assert solve.locks("six", torch=False) == {"six": "1.17.0"}


def test_pip_tools_takes_a_teams_package_over_a_newer_public_one(solve, team, monkeypatch):
    monkeypatch.setenv("ENVLOCK_EXTRA_INDEXES", f"team={team.url}")
    here = f"3.{sys.version_info.minor}"
    assert solve.locks("six", torch=False, python=here, flags=("--resolver", "pip-tools")) == {"six": "1.0.0"}


@pytest.mark.parametrize("name", VERSIONS)
def test_a_tools_setting_decides_the_version(cli, solve, six, name):
    text, version = VERSIONS[name]
    make_wheel(cli.folder / "wheels", "six", "1.18.0")
    cli.write(PROJECT + text, "pyproject.toml")
    assert solve.locks(torch=False, more=OWN).get("six") == version


def test_exclude_newer_of_the_project_holds(cli, solve, index, six):
    index.uploaded = {six["1.16.0"].name: "2021-05-05", six["1.17.0"].name: "2024-12-04"}
    cli.write(PROJECT + '[tool.uv]\nexclude-newer = "2023-01-01"', "pyproject.toml")
    assert solve.locks(torch=False, more=OWN) == {"six": "1.16.0"}


def test_two_options_on_one_line_are_both_followed(cli, solve, six):
    make_wheel(cli.folder / "wheels", "six", "3.0b1")
    cli.write("-f ./wheels --pre\nsix", "r.txt")
    assert solve.locks(torch=False, more=FILE) == {"six": "3.0b1"}


def test_only_binary_passes_over_a_release_without_a_wheel(cli, solve, index, six):
    make_sdist(index.pypi, "six", "1.18.0")
    cli.write("--only-binary :all:\nsix", "r.txt")
    assert solve.locks(torch=False, more=FILE) == {"six": "1.17.0"}


WORKSPACE = '[tool.uv.workspace]\nmembers = ["libs/*"]\n[tool.uv.sources]\nsix = { workspace = true }'


@pytest.mark.parametrize(
    ("key", "files"),
    [
        (OWN, {"pyproject.toml": PROJECT + WORKSPACE}),
        ('project = "libs/app"', {"pyproject.toml": WORKSPACE, "libs/app/pyproject.toml": PROJECT}),
        (FILE, {"r.txt": "./libs/app", "libs/app/pyproject.toml": POETRY + 'six = { path = "../own" }'}),
    ],
    ids=["a workspace", "a member of one", "a folder's folder"],
)
def test_a_package_in_the_repository_is_not_taken_from_pypi(cli, solve, six, key, files):
    cli.write('[project]\nname = "six"\nversion = "0.1"', "libs/own/pyproject.toml")
    for file, text in files.items():
        cli.write(text, file)
    assert solve.locks(torch=False, more=key)["six"] == "0.1"


@pytest.mark.parametrize(
    ("text", "severity", "named"),
    [
        ('[tool.uv]\nresolution = "lowest"', "error", "tool.uv.resolution"),
        ("[tool.uv]\nno-binary = true", "error", "--no-binary :all:"),
        ("[tool.uv]\nno-index = true", "error", "no index"),
        ('[tool.uv.sources]\nsix = { registry = "x" }', "error", "registry for six"),
        ("[tool.uv]\nnew-idea = true", "warning", "tool.uv.new-idea"),
        ("[tool.pdm.resolution]\nnew-idea = true", "warning", "tool.pdm.resolution.new-idea"),
        ('[tool.pixi.dependencies]\nffmpeg = "*"', "note", "ffmpeg"),
    ],
)
def test_what_is_not_followed_is_named(cli, solve, six, text, severity, named):
    cli.write(PROJECT + text, "pyproject.toml")
    findings = solve(torch=False, more=OWN).json["findings"]
    assert [each["severity"] for each in findings if named in each["message"]] == [severity]


def test_a_file_must_have_a_stated_hash(cli, solve, six):
    cli.write(f"six==1.16.0 --hash=sha256:{'0' * 64}", "r.txt")
    assert solve(torch=False, more=FILE).codes("error") == ["hash-mismatch"]
    assert solve.lock is None

    cli.write(
        f"six==1.16.0 \\\n --hash sha256:{'0' * 64} \\\n --hash=sha256:{sha256(six['1.16.0'])}", "r.txt"
    )
    assert solve.locks(torch=False, more=FILE) == {"six": "1.16.0"}

    cli.write(f"six==1.16.0 --hash=sha256:{'0' * 64}", "r.txt")
    assert cli("solve", "--check", "--json").codes("error") == ["hash-mismatch"]


def test_of_a_releases_wheels_the_one_with_the_stated_hash_is_locked(cli, solve, index, six):
    make_wheel(index.pypi, "six", "1.16.0", tag="cp312-cp312-manylinux_2_17_x86_64")
    cli.write(f"six==1.16.0 --hash=sha256:{sha256(six['1.16.0'])}", "r.txt")
    solve.locks(torch=False, more=FILE)
    assert solve.lock.packages["six"].file == six["1.16.0"].name


def test_a_hash_in_a_url_is_held_to(solve, index, six):
    url = index.url_of(f"simple/{six['1.16.0'].name}")
    assert solve(f"six @ {url}#sha256={'0' * 64}", torch=False).codes("error") == ["hash-mismatch"]


@pytest.mark.parametrize(
    ("key", "file", "text", "python"),
    [
        (OWN, "pyproject.toml", PROJECT + 'requires-python = ">=3.13"', "3.13"),
        (OWN, "pyproject.toml", POETRY + 'python = "~3.9 || ~3.10"', "3.10"),
        (OWN, "setup.py", 'setup(name="app", install_requires=[], python_requires=">=3.6.*, <3.12")', "3.11"),
        ('packages = ["./lib"]', "lib/pyproject.toml", PROJECT + 'requires-python = ">=3.13"', "3.13"),
    ],
)
def test_python_follows_requires_python(cli, six, key, file, text, python):
    cli.write(text, file)
    assert open_python(cli, key).json["lock"]["python"] == python


def test_a_python_version_outside_requires_python_is_refused(cli, solve, six):
    cli.write(PROJECT + 'requires-python = ">=3.12"', "pyproject.toml")
    [(code, message, _)] = errors(solve(torch=False, python="3.11", more=OWN))
    assert (code, message) == (
        "python-unsupported",
        "the project requires Python >=3.12, and python.version is 3.11",
    )


def test_a_lock_moves_to_the_python_that_the_project_comes_to_require(cli, six):
    cli.write(PROJECT + 'requires-python = ">=3.10"', "pyproject.toml")
    assert open_python(cli, OWN).json["lock"]["python"] == "3.12"

    cli.write(PROJECT + 'requires-python = ">=3.11"', "pyproject.toml")
    assert cli("solve", "--check").code == 0

    cli.write(PROJECT + 'requires-python = ">=3.13"', "pyproject.toml")
    assert cli("solve", "--check", "--json").codes("error") == ["python-unsupported"]
    assert cli("solve", "--no-registry", "--json").json["lock"]["python"] == "3.13"


@pytest.mark.parametrize("file", ["pyproject.toml", "uv.toml"])
def test_deep_nesting_is_bad_input(cli, solve, index, file):
    cli.write(PROJECT, "pyproject.toml")
    cli.write(f"deep = {'[' * 2000}{']' * 2000}", file)
    ran = solve(torch=False, more=OWN)
    assert ran.code == 2 and "too deeply" in ran.json["error"]["message"]
