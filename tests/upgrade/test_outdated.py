from envlock.project.judging import open_locked
from tests.support.images import succeed
from tests.support.upgrades import edit, publish_newer, solved, top


def rows(cli, *flags):
    return {(row["element"], row["pool"]): row for row in succeed(cli, "outdated", *flags)["elements"]}


def test_each_element_has_the_possible_the_newest_and_what_stands_between(cli, facts):
    edit(solved(cli, top(legacy="V100@550", h100="H100@550")), "2.6.0+cu124", ">=2.6")
    succeed(cli, "solve", "--stack-only")
    found = rows(cli)
    torch, legacy, h100 = found["torch", None], found["driver", "legacy"], found["driver", "h100"]
    assert (torch["locked"], torch["possible"]) == ("2.6.0+cu124", "2.14.1+cu126")
    assert torch["newest"].startswith(str(facts.torch_builds[0].version)) and "legacy" in torch["held_by"]
    assert legacy["possible"] == "580" and "dropped V100" in legacy["held_by"]
    assert (h100["possible"], h100["held_by"]) == (h100["newest"], None)
    assert all(bool(row["held_by"]) == (row["possible"] != row["newest"]) for row in found.values())
    assert "what stands between" in cli("outdated").out


def test_possible_is_what_the_upgrade_gives(cli):
    edit(solved(cli, top(rest='[image]\ncuda = "12.2"')), "2.6.0+cu124", ">=2.6")
    edit(cli.file, 'cuda = "12.2"\n', "")
    succeed(cli, "solve", "--stack-only")
    for element in ("python", "torch", "image"):
        row = rows(cli)[element, None]
        succeed(cli, "solve", "--stack-only", "--upgrade", element)
        lock = open_locked(cli.file).lock
        now = {"python": str(lock.python), "torch": lock.torch_build.label, "image": lock.base_image}
        assert row["locked"] != row["possible"] == now[element]


def test_a_pin_is_named(cli):
    solved(cli, top(python="3.11", rest='[image]\ncuda = "12.4"'))
    found = rows(cli)
    for element, key in (("torch", "torch.version"), ("python", "python.version"), ("image", "image.cuda")):
        assert key in found[element, None]["held_by"]


def test_packages_are_held_against_the_index(cli, index):
    solved(cli, top(rest='source = "pypi"', packages=["transformers<5", "numpy"]), flag="--no-registry")
    publish_newer(index)
    before, found = cli.file.read_bytes(), rows(cli)
    assert [found["numpy", None][key] for key in ("locked", "possible", "newest")] == [
        "2.0.0",
        "2.1.0",
        "2.1.0",
    ]
    held = found["transformers", None]
    assert (held["possible"], held["newest"]) == ("4.50.0", "5.0.0") and "transformers<5" in held["held_by"]
    assert cli.file.read_bytes() == before

    index.close()
    assert succeed(cli, "outdated", "--stack-only")["not_checked"] == ["packages"]
