"""What a merge of two locks keeps, and what `add` keeps of an entry."""

import pytest

from envlock.lockfile.document import parse_document
from envlock.lockfile.editor import with_packages
from tests.support.sources import commit_all, git, project_files, write_files
from tests.support.wheels import make_wheel

NO_TORCH = {"torch": False, "gpu": "H100", "driver": "580"}


@pytest.mark.parametrize(
    ("entries", "added", "expected"),
    [
        (["requests[socks]<2.32"], "requests", ["requests[socks]<2.32"]),
        (["requests[socks]<2.32"], "requests>=2.32", ["requests[socks]>=2.32"]),
        (["requests[socks]<2.32"], "requests[security]", ["requests[security,socks]<2.32"]),
        (['six<2; os_name == "posix"'], "six<3", ['six<3; os_name == "posix"']),
        (['six<2; os_name == "posix"'], 'six<3; os_name == "posix"', ['six<3; os_name == "posix"']),
        (["six<2"], 'six<3; os_name == "nt"', ["six<2", 'six<3; os_name == "nt"']),
        (["tool @ git+https://example.com/tool@v1"], "tool", ["tool @ git+https://example.com/tool@v1"]),
        (["tool[a] @ git+https://example.com/tool@v1"], "tool==2", ["tool[a]==2"]),
        (["tool[a]==2"], "tool @ ./tool", ["tool[a] @ ./tool"]),
        (["./tool"], "./tool", ["./tool"]),
    ],
)
def test_add_keeps_what_it_was_not_told_to_change(entries, added, expected):
    document = parse_document(f'[[pools]]\ngpus = ["H100"]\n[python]\npackages = {entries!r}\n')

    assert list(with_packages(document, [added], ()).spec.python.packages) == expected


@pytest.mark.slow
def test_adding_a_bare_name_moves_nothing(cli, solve, index):
    make_wheel(index.pypi, "six", "1.0")
    make_wheel(index.pypi, "six", "2.0")
    solve.locks("six<2", **NO_TORCH)

    assert cli("add", "six", "--no-registry").code == 0
    assert solve.versions == {"six": "1.0"}
    assert '"six<2"' in cli.file.read_text().partition("[lock]")[0]


@pytest.fixture
def tool(index, tmp_path_factory):
    make_wheel(index.pypi, "setuptools", "80.0")
    make_wheel(index.pypi, "six", "1.0")
    repository = write_files(tmp_path_factory.mktemp("tool"), project_files("tool"))
    commit_all(repository)
    return repository


def new_commit(repository):
    with (repository / "tool/__init__.py").open("a") as module:
        module.write("# changed\n")
    return commit_all(repository)


@pytest.mark.slow
@pytest.mark.parametrize("order", [("tool", "six"), ("six", "tool")])
@pytest.mark.parametrize("committed", [False, True], ids=["while merging", "with the markers committed"])
def test_a_merge_keeps_the_new_commit_of_a_git_requirement(cli, solve, index, tool, order, committed):
    cli.write("index/\n", ".gitignore")
    solve.locks(f"tool @ git+file://{tool}@main", "six", **NO_TORCH)
    commit_all(cli.folder)
    upgraded = new_commit(tool)
    make_wheel(index.pypi, "six", "2.0")
    for name in order:
        git(cli.folder, "checkout", "--quiet", "-b", name, "main")
        assert solve.again("--upgrade", name).code == 0
        commit_all(cli.folder)

    git(cli.folder, "merge", order[0], check=False)
    if committed:
        commit_all(cli.folder)
    else:
        new_commit(tool)

    assert solve.again().code == 0
    assert solve.versions["six"] == "2.0"
    assert solve.lock.packages["tool"].commit == upgraded
    assert solve.lock.extensions.sources[0].commit == upgraded


@pytest.mark.slow
def test_a_merge_keeps_one_sides_way_back(cli, solve, index):
    cli.write("index/\n", ".gitignore")
    for name, version in [("rich", "1.0"), ("six", "1.0"), ("six", "2.0")]:
        make_wheel(index.pypi, name, version)
    solve.locks("rich", "six", **NO_TORCH)
    commit_all(cli.folder)

    git(cli.folder, "checkout", "--quiet", "-b", "back")
    solve.locks("rich", "six<2", **NO_TORCH)
    solve.locks("rich", "six", **NO_TORCH)
    commit_all(cli.folder)
    git(cli.folder, "checkout", "--quiet", "main")
    make_wheel(index.pypi, "rich", "2.0")
    assert solve.again("--upgrade", "rich").code == 0
    commit_all(cli.folder)
    git(cli.folder, "merge", "back", check=False)

    assert solve.again().code == 0
    assert solve.versions == {"rich": "2.0", "six": "1.0"}
