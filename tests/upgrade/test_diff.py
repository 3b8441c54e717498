import subprocess

import pytest

from envlock.image.size import bytes_to_fetch
from envlock.project import Project
from envlock.upgrade.diff import diff_documents
from tests.support.images import succeed
from tests.support.tools import need_tool
from tests.support.upgrades import edit, publish_newer, solved, top
from tests.support.wheels import make_wheel

PYPI = 'source = "pypi"'
BASE = '[image]\ncuda = "12.4"'


def between(cli, old, new, *flags):
    solved(cli, old, "a.toml")
    solved(cli, new, "b.toml")
    return cli("diff", "a.toml", "b.toml", *flags)


def said(found):
    return [consequence["message"] for consequence in found["consequences"]]


def bound(found):
    return {move["element"]: [change["name"] for change in move["bound"]] for move in found["changes"]}


@pytest.mark.parametrize(
    ("new", "elements"),
    [
        (top(rest=BASE), []),
        ("# a comment\n" + top(rest=BASE, renamed="a100@535.104.05"), []),
        (top(rest=BASE, a100="A100@550"), ["driver"]),
        (top(rest=BASE, a100="A100@535.104.05", h100="H100@550"), ["gpu"]),
        (top(rest=BASE + '\nvariant = "runtime"'), ["image"]),
        (top(rest=BASE + '\napt = ["git"]'), ["image"]),
        (top(rest=BASE + '\nenv = { A = "1" }'), ["image"]),
        (top("2.7.1+cu126", rest=BASE), ["torch"]),
        (top("2.6.0+cu126", rest=BASE), ["torch"]),
        (top(rest=BASE, python="3.11"), ["python"]),
        (top(rest=BASE + '\n[build]\narch_list = "8.0;9.0"'), ["arch"]),
        (top(rest=BASE, packages=["numpy"]), ["numpy"]),
        (top("2.11.0+cu130", a100="A100@580"), ["driver", "image", "torch"]),
    ],
)
def test_each_change_is_one_element(cli, new, elements):
    ran = between(cli, top(rest=BASE), new, "--json", "--one-element")
    assert (ran.json["elements"], ran.code) == (elements, int(len(elements) > 1))
    assert cli("diff", "a.toml", "b.toml").code == 0


def test_consequences_come_first(cli):
    old = top("2.8.0+cu128", legacy="V100@570", a100="A100@570")
    ran = between(cli, old, top("2.11.0+cu130", a100="A100@580", h100="H100@580"))
    for words in (
        "the driver floor rises from 525 to 580",
        "pool legacy (V100) is lost",
        "pool a100 (A100) must be on driver 580",
        "cuDNN 9.10 becomes 9.19",
        "usable on pool h100",
    ):
        assert ran.out.index(words) < ran.out.index("\ngpu ")
    found = succeed(cli, "diff", "a.toml", "b.toml")
    assert any(
        "fp8" in each["message"] for each in found["consequences"] if each["kind"] == "capability-gained"
    )
    assert bound(found)["gpu"] == ["arch list"]


def test_a_capability_lost_with_a_gpu_is_reported(cli):
    found = between(cli, top(main="H100@550"), top(main="A100@550"), "--json").json
    assert any(
        "fp8" in each["message"] for each in found["consequences"] if each["kind"] == "capability-lost"
    )


def test_a_base_that_shuts_out_drivers_above_the_floor_says_so(cli):
    old, new = (top(rest=f'[image]\ncuda = "{cuda}"', a100="A100@570") for cuda in ("12.4", "12.8"))
    assert any("rules out" in each and "555" in each for each in said(between(cli, old, new, "--json").json))


def test_what_torch_moved_is_under_torch(cli, index):
    text = top(">=2.6,<2.7", rest=PYPI, packages=["torchvision", "transformers"], a100="A100@580")
    solved(cli, text, flag="--no-registry")
    publish_newer(index)
    edit(cli.file, ">=2.6,<2.7", "2.11.0")
    succeed(cli, "solve", "--no-registry")
    found = succeed(cli, "diff", "--one-element")
    assert bound(found) == {"torch": ["nvidia-cudnn-cu12", "nvidia-cudnn-cu13", "sympy", "torchvision"]}


def test_what_a_package_moved_is_under_that_package(cli, index):
    solved(cli, top(rest=PYPI, packages=["transformers", "numpy"]), flag="--no-registry")
    succeed(cli, "record", "v1")
    publish_newer(index)
    succeed(cli, "solve", "--no-registry", "--upgrade", "transformers")
    assert bound(succeed(cli, "diff", "--one-element")) == {"transformers": ["tokenizers"]}
    succeed(cli, "solve", "--no-registry", "--upgrade", "numpy")
    assert cli("diff", "v1", "--one-element", "--json").json["elements"] == ["numpy", "transformers"]


def test_a_wheel_replaced_under_the_same_version_is_a_move(cli, index, facts):
    make_wheel(index.pypi, "six", "1.0")
    old = Project(solved(cli, top(rest=PYPI, packages=["six"]), flag="--no-registry")).document

    def with_six(**fields):
        packages = {**old.lock.packages, "six": old.lock.packages["six"]._replace(**fields)}
        return old.with_lock(old.lock._replace(packages=packages))

    diff = diff_documents(old, with_six(sha256="0" * 64, size=1_200_000_000), facts, bytes_to_fetch)
    assert (diff.elements, [each.message for each in diff.consequences]) == (
        ("six",),
        ["a host with the old image fetches about 1.3 GB of 1.3 GB"],
    )
    assert diff_documents(old, with_six(sha256="0" * 64, size=None), facts, bytes_to_fetch).consequences == ()


def test_points_files_and_git_revisions_are_all_sides(cli):
    def git(*args):
        who = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
        subprocess.run([need_tool("git"), *who, *args], check=True, capture_output=True)

    file = solved(cli, top(), "env/env.lock.toml")
    git("init", "-b", "main")
    git("add", ".")
    git("commit", "-m", "start")
    succeed(cli, "record", "v1", "-f", file)
    cli.write(file.read_text(), "copy.toml")
    solved(cli, top(a100="A100@550"), "env/env.lock.toml")
    for side in ([], ["v1"], ["HEAD"], ["main"], ["main:env/env.lock.toml"], ["copy.toml"], ["v1", "env"]):
        assert succeed(cli, "diff", *side, "-f", file)["elements"] == ["driver"]
    for side in ("nothing", "main:other.toml", "--output=x", "", "a\0b"):
        assert cli("diff", "-f", file, "--", side).code == 2
    assert not list(cli.folder.rglob("x"))


def test_a_stale_or_missing_lock_cannot_pass_for_one_element(cli):
    solved(cli, top())
    succeed(cli, "record", "v1")
    edit(cli.file, "2.6.0+cu124", "2.7.1")
    assert (cli("diff", "v1").code, cli("diff", "v1", "--one-element", "--json").codes()) == (
        0,
        ["lock-stale"],
    )
    cli.write(top())
    ran = cli("diff", "v1", "--one-element", "--json")
    assert (ran.code, ran.codes()) == (1, ["lock-missing"])


def test_an_edit_that_loses_a_pool_shows_before_any_solve(cli):
    solved(cli, top())
    succeed(cli, "record", "v1")
    edit(cli.file, "535.104.05", "470")
    assert any("pool a100 (A100) is lost" in each for each in said(succeed(cli, "diff", "v1")))


def test_markdown_has_a_table_and_no_markup_of_the_users(cli):
    new = top("2.7.1+cu126", rest=BASE + '\nenv = { A = "<img> | @team [x](y)" }')
    lines = between(cli, top(rest=BASE), new, "--markdown").out.splitlines()
    assert lines[0] == "### envlock: image, torch moved"
    assert "| torch | torch | 2.6.0+cu124 | 2.7.1+cu126 |" in lines
    row = next(line for line in lines if "image.env" in line)
    assert r"\<img\> \| @<!-- -->team \[x\](y)" in row
