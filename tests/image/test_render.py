"""`render`, offline."""

import json
import re
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from docker.auth import INDEX_NAME
from packaging.pylock import Pylock

from envlock.model.errors import InputError
from envlock.project import Project
from envlock.project.judging import open_locked
from envlock.workflows.build import built_image
from tests.support.images import succeed

pytestmark = pytest.mark.slow

FILE = """
[[pools]]
gpus = ["V100", "H100"]
driver = "550"

[python]
packages = ["numpy", "tqdm"]
"""
DIGEST = "sha256:" + "ab" * 32


@pytest.fixture
def solved(cli, index):
    """A solved project with a pinned base."""
    cli.write(FILE)
    succeed(cli, "solve", "--no-registry")
    document = Project(cli.file).document
    cli.file.write_text(document.with_lock(document.lock._replace(base_digest=DIGEST)).text)
    return cli


def edit(cli, addition):
    cli.file.write_text(cli.file.read_text().replace("[lock]", f"{addition}\n[lock]", 1))


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_dockerfile_follows_from_the_lock_alone(solved, index, monkeypatch):
    index.close()
    succeed(solved, "render", "--out", "first")
    solved.write(solved.file.read_text(), "moved/env.lock.toml")
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", "/somewhere")
    succeed(solved, "render", "-f", "moved/env.lock.toml", "--out", "second")

    files = files_in(solved.folder / "first")
    assert files == files_in(solved.folder / "second")
    lock, dockerfile = open_locked(solved.file).lock, files["Dockerfile"].decode()
    assert f" {INDEX_NAME}/{lock.base_image}@{DIGEST} AS base\n" in dockerfile
    assert f'TORCH_CUDA_ARCH_LIST="{lock.arch_list}"' in dockerfile
    layers = re.findall(r"COPY --from=(\S+) /out/ /", dockerfile)
    assert layers == ["cuda-libraries", "torch", "tools", "small"]
    assert "\nUSER 10001:10001\n" in dockerfile
    assert "syntax=" not in dockerfile
    for text in files.values():
        assert b"127.0.0.1" not in text
        assert str(solved.folder).encode() not in text


def test_plain_pip_accepts_the_requirements(solved, index):
    succeed(solved, "render")
    target = ("--python-version=3.12", "--platform=manylinux_2_17_x86_64", "--only-binary=:all:")
    indexes = ("--index-url", index.url, "--extra-index-url", f"{index.torch_url}/cu126")
    command = [sys.executable, "-m", "pip", "--isolated", "download", "--no-cache-dir", *target, *indexes]

    subprocess.run([*command, "--require-hashes", "-r", "requirements.txt", "-d", "got"], check=True)

    wanted = {package.file for package in open_locked(solved.file).lock.packages.values()}
    assert {path.name for path in (solved.folder / "got").iterdir()} == wanted


def test_pylock_is_valid_and_holds_no_credentials(solved, index):
    succeed(solved, "render", "--pylock")

    text = (solved.folder / "pylock.toml").read_text()
    packages = {package.name: package for package in Pylock.from_dict(tomllib.loads(text)).packages}
    locked = open_locked(solved.file).lock.packages
    assert {name: package.wheels[0].hashes["sha256"] for name, package in packages.items()} == {
        name: package.sha256 for name, package in locked.items()
    }
    assert packages["torch"].wheels[0].url.startswith(f"{index.origin}/whl/cu126/")
    assert "builder" not in text


def test_check_fails_on_stale_output_and_writes_nothing(solved):
    assert solved("render", "--check").code == 1
    succeed(solved, "render")
    dockerfile = solved.folder / "Dockerfile"
    dockerfile.write_bytes(dockerfile.read_bytes().replace(b"\n", b"\r\n"))
    assert solved("render", "--check").code == 0
    leftover = solved.write("old", "envlock.d/native-gone.txt")
    edit(solved, '[image]\nenv = { A = "1" }')
    before = files_in(solved.folder)

    ran = solved("render", "--check", "--json")

    stale = [file["path"] for file in ran.json["files"] if file["state"] == "stale"]
    assert (ran.code, stale) == (1, ["Dockerfile", "envlock.d/lock.json", "envlock.d/native-gone.txt"])
    assert files_in(solved.folder) == before
    succeed(solved, "render")
    assert (solved("render", "--check").code, leftover.exists()) == (0, False)


def test_a_file_of_the_users_own_is_left_alone(solved):
    mine = solved.write("FROM mine\n", "Dockerfile")

    ran = solved("render")

    assert (ran.code, mine.read_text(), (solved.folder / "envlock.d").exists()) == (2, "FROM mine\n", False)
    assert "--force" in ran.err
    succeed(solved, "render", "--force")
    assert "AS base" in mine.read_text()


def test_a_lock_that_is_stale_or_has_no_packages_is_refused(cli):
    cli.write(FILE)
    assert cli("render", "--json").codes() == ["lock-missing"]
    succeed(cli, "solve", "--stack-only")
    assert cli("render", "--json").codes() == cli("build", "--json").codes() == ["lock-incomplete"]
    edit(cli, '[image]\napt = ["git"]')
    assert cli("render", "--json").codes() == ["lock-stale"]


@pytest.mark.parametrize(
    "addition",
    [
        '[image]\napt = ["git; curl x | sh"]',
        '[image]\napt = ["--allow-unauthenticated"]',
        '[image]\nbase = "debian\\nRUN id"',
        '[image]\nenv = { A = "1\\nRUN id" }',
        '[image]\nenv = { "A=1 B" = "2" }',
        '[image]\nenv = { PATH = "/app:$PATH" }',
        '[image]\nenv = { NVIDIA_REQUIRE_CUDA = "" }',
        '[image]\nlabels = { a = "1\\rRUN id" }',
        '[image]\nlabels = { "a\\nRUN id" = "1" }',
        '[image]\nlabels = { "envlock.lock.id" = "forged" }',
        '[image]\nworkdir = "/app\\nRUN id"',
        '[image]\npath = ["/a:$HOME"]',
        '[image]\nuser = "root; id"',
        '[image]\nuser = "--reference=/"',
        '[image]\ncopy = [{ from = "--from=other", to = "/a" }]',
        '[image]\ncopy = [{ from = "/etc/shadow", to = "/a" }]',
        '[image]\ncopy = [{ from = "a", to = "/$(id)" }]',
        '[build]\narch_list = "8.0\\" && id #"',
        '[build]\nextensions = ["./ops; id"]',
        '[build]\nextensions = ["--index-url=x"]',
        '[build]\nextensions = ["git+ext::sh -c id"]',
        '[build]\nextensions = ["git+https://example.com/r@--upload-pack=id"]',
        '[build]\nrequires = ["ninja --index-url x"]',
        '[build]\nbuilder = "--privileged"',
    ],
)
def test_text_that_could_be_an_instruction_is_bad_input(cli, addition):
    cli.write(f"{FILE}\n{addition}\n")

    ran = cli("render", "--json")

    assert (ran.code, ran.json["error"]["line"]) == (2, 9)


@pytest.mark.parametrize(
    "flags",
    [
        ["--tag=--output=/x"],
        ["--tag=a b"],
        [f"--tag=a@{DIGEST}"],
        ["--network=host --privileged"],
    ],
)
def test_malformed_flags_are_bad_input(cli, flags):
    cli.write(FILE)
    assert cli("build", *flags).code == 2


def test_a_push_with_nowhere_to_go_is_bad_input(solved):
    assert solved("build", "--push").code == 2


def test_a_template_overrides_blocks(solved):
    edit(solved, '[build]\ntemplate = "team.j2"')
    solved.write(
        "{% block user %}USER nobody{% endblock %}{% block setup %}RUN true{% endblock %}", "team.j2"
    )

    succeed(solved, "render")

    dockerfile = (solved.folder / "Dockerfile").read_text()
    assert "\nRUN true\nUSER 0\n" in dockerfile
    assert "\nUSER nobody\n" in dockerfile
    assert "10001" not in dockerfile


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("\n{% block usr %}{% endblock %}", 'did you mean "user"'),
        ("{% block user %}\n{{ nothing }}{% endblock %}", "'nothing' is undefined"),
        ("{% block user %}\n{% if %}", "the template fails"),
        ("{% block user %}\n{% endblock %}RUN id", "outside a block"),
    ],
)
def test_a_bad_template_is_named_with_its_line(solved, template, cause):
    edit(solved, '[build]\ntemplate = "team.j2"')
    (solved.folder / "team.j2").write_text(template)

    ran = solved("render")

    assert ran.code == 2
    assert "team.j2:2" in ran.err
    assert cause in ran.err


def test_a_stored_record_of_a_build_opens_and_a_newer_one_is_refused(solved):
    project = open_locked(solved.file)
    sample = (Path(__file__).parent.parent / "formats" / "build-1.json").read_text()
    record = solved.write(sample, f".envlock/builds/{project.lock_id[7:]}.json")

    assert built_image(project).tag == "registry.example.com/ml/trainer:v3"
    record.write_text(json.dumps({**json.loads(sample), "format": 2}))
    with pytest.raises(InputError, match="format 2 is newer"):
        built_image(project)
