"""From a file to an image that validates, runs and is pushed, on each of Docker's image stores."""

import pytest

from tests.support.images import publish, solve, succeed

pytestmark = [pytest.mark.engine, pytest.mark.both_stores]


def test_solve_build_validate_run_and_push(cli, engine, registry, local_base, tmp_path_factory, monkeypatch):
    wheelhouse = tmp_path_factory.mktemp("wheelhouse")
    publish(wheelhouse, wheelhouse)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheelhouse))
    cli.write("import tqdm\nopen('result.txt', 'w').write('trained')", "train.py")
    solve(cli, local_base)

    built = succeed(cli, "build", "--network=none", "--tag", f"{registry}/main/job:1", "--push")
    validated = succeed(cli, "validate", "--no-gpu")
    ran = cli("run", "--no-gpu", "--network=none", "--", "python", "train.py")

    engine("pull", built["pushed"])
    assert engine.inspect(built["pushed"])["Id"] == built["id"]
    assert validated["partial"]
    assert ran.code == 0, ran.err
    assert (cli.folder / "result.txt").read_text() == "trained"
    assert not engine.containers()
