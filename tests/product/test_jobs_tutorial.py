"""The tutorial of a real job, with a real engine and a published port. torch and the base are stand-ins."""

import pytest

from tests.support.docs import ROOT, run_page
from tests.support.images import publish
from tests.support.tools import free_port, need_tool

pytestmark = pytest.mark.engine


@pytest.fixture
def bridge(engine):
    """A network on which a port can be published, since the engine of the tests has no default one."""
    engine("network", "create", "jobs")
    yield "jobs"
    engine("network", "rm", "jobs")


def test_a_dataset_a_secret_a_cache_and_a_port(
    cli, engine, local_base, bridge, tmp_path_factory, monkeypatch
):
    need_tool("curl")
    wheels = tmp_path_factory.mktemp("wheels")
    publish(wheels, wheels)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheels))

    text = (ROOT / "docs/start/jobs.md").read_text().replace("8000", str(free_port()))
    text = text.replace("\n[run]\n", f'\n[image]\nbase = "{local_base}"\n\n[run]\n')
    text = text.replace("$ envlock solve\n", "$ envlock solve --no-registry\n")
    # A build's default network is missing too.
    text = text.replace("verdict: works\n", "verdict: works\n$ envlock build --network none\n", 1)
    text = text.replace("envlock run --no-gpu", f"envlock run --network {bridge} --no-gpu")
    page = tmp_path_factory.mktemp("page") / "jobs.md"
    page.write_text(text)

    ran = run_page(cli, page)

    assert any("curl" in command for command in ran)
    assert not engine.containers()
