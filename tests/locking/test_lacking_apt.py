"""A system package that the packages need, and that the base's archives do not have."""

import pytest

from envlock.project.judging import open_locked
from tests.support.apt import sources_for
from tests.support.bases import derive
from tests.support.wheels import make_wheel


@pytest.mark.engine
def test_no_solve_and_no_check_says_that_the_image_works(project, engine, local_base, archive, index):
    make_wheel(index.pypi, "rich", "2.0", requires=["pydub"])
    make_wheel(index.pypi, "pydub", "1.0")
    base = derive(engine, local_base, "own:no-ffmpeg", script=sources_for(f"{archive.url}/debian"))
    cli = project(f'base = "{base}"')

    first, second = cli("solve", "--json"), cli("solve", "--json")

    assert "archives have no ffmpeg" in first.out
    assert (first.code, second.code, cli("solve", "--check").code) == (4, 4, 4)
    assert second.json["changed"] is False
    assert open_locked(cli.file).lock.runtime.lacking == ("ffmpeg",)
