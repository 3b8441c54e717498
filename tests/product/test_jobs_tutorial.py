"""The tutorial of a real job, with a real engine and a published port.

torch, the base and the vulnerability service are stand-ins.
"""

import re
import sys

import pytest

from tests.support.docs import ROOT, run_page
from tests.support.images import publish
from tests.support.osv import Osv
from tests.support.tools import free_port, need_tool
from tests.support.wheels import make_wheel

pytestmark = pytest.mark.engine


@pytest.fixture
def bridge(engine):
    """A network on which a port can be published, since the engine of the tests has no default one."""
    engine("network", "create", "jobs")
    yield "jobs"
    engine("network", "rm", "jobs")


@pytest.fixture
def osv(monkeypatch):
    with Osv() as service:
        service.publish("GHSA-made-up", "urllib3", ("0", "2.5.0"))
        yield service.use(monkeypatch)


def test_a_dataset_a_secret_a_cache_a_port_a_venv_and_an_audit(
    cli, engine, local_base, bridge, osv, tmp_path_factory, monkeypatch
):
    need_tool("curl")
    wheels = tmp_path_factory.mktemp("wheels")
    publish(wheels, wheels)
    for version in ("2.4.0", "2.5.0", "2.6.0"):
        make_wheel(wheels, "urllib3", version)
    monkeypatch.setenv("ENVLOCK_WHEELHOUSE", str(wheels))
    monkeypatch.setenv("UV_PYTHON_DOWNLOADS", "never")
    monkeypatch.setenv("PATH", f"{sys.base_prefix}/bin", prepend=":")

    text = (ROOT / "docs/start/jobs.md").read_text().replace("8000", str(free_port()))
    text = text.replace("\n[run]\n", f'\n[image]\nbase = "{local_base}"\n\n[run]\n')
    text = re.sub("envlock (solve|audit)", r"\g<0> --no-registry", text)
    # A build's default network is missing too.
    text = text.replace(
        "verdict: no conflict found\n", "verdict: no conflict found\n$ envlock build --network none\n", 1
    )
    text = text.replace("envlock run --no-gpu", f"envlock run --network {bridge} --no-gpu")
    page = tmp_path_factory.mktemp("page") / "jobs.md"
    page.write_text(text)

    ran = run_page(cli, page)

    assert any("curl" in command for command in ran)
    assert not engine.containers()
