import tarfile

import pytest

from envlock.project.judging import open_locked
from tests.support.docs import check_usage, run_page
from tests.support.upgrades import built, validated, workload


@pytest.mark.engine
def test_the_tutorials_commands_print_what_it_shows(cli, index, engine, monkeypatch, tmp_path_factory):
    empty = tmp_path_factory.mktemp("image") / "empty.tar"
    tarfile.open(empty, "w").close()

    def build():
        project = open_locked(cli.file)
        built(
            cli.file, engine("import", f"--change=LABEL lock={project.lock_id}", empty, project.default_tag)
        )

    def validate():
        project = open_locked(cli.file)
        image = engine.inspect(project.default_tag)["Id"]
        validated(cli.file, image_id=image, driver=str(project.spec.pools[0].driver))

    monkeypatch.setattr("envlock.workflows.record.run_workload", lambda *_, **__: workload())
    ran = run_page(cli, "docs/start/upgrade.md", {"envlock build": build, "envlock validate": validate})
    assert ran[-1] == "envlock history"
    assert open_locked(cli.file).lock.torch_build.label == "2.11.0+cu130"


def test_the_references_commands_exist():
    assert check_usage("docs/how-to/upgrades.md") > 5


@pytest.mark.parametrize(
    "block",
    [
        "$ envlock --version\nenvlock 0.0.0.0",
        "$ envlock history",
        "$ true  # exit 1",
        "$ envlock diff --nonsense",
    ],
)
def test_a_page_that_is_wrong_fails(cli, block):
    with pytest.raises(Exception, match=r"did not print|exited with|unrecognized"):
        run_page(cli, cli.write(f"```console\n{block}\n```\n", "page.md"))
