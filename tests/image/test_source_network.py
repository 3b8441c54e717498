"""A setup script gets a network only if the team has allowed its downloads."""

from pathlib import Path

import pytest

from envlock.image.assemble.jobs import source_job
from envlock.lockfile.disk import read_document
from envlock.model.build_inputs import UV_PATH

SAMPLE = Path(__file__).parents[1] / "formats" / "released-1" / "extension"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({"MAX_JOBS": "4"}, False), ({"http_proxy": "", "https_proxy": ""}, True)],
)
def test_a_source_is_built_offline_unless_its_proxies_are_set(variables, expected):
    lock = read_document(SAMPLE / "env.lock.toml").lock
    inputs = {UV_PATH: SAMPLE / "requirements.txt"}

    job = source_job(lock, lock.extensions.sources[0], SAMPLE / "ops", {}, inputs, variables)

    assert job.uses_network is expected
