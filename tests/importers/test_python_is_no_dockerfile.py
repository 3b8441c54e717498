"""A file that starts with `from` is a Dockerfile only if it is no Python."""

import pytest

SETUP = 'setup(name="app", version="1", install_requires=["torch>=2.1"])\n'


@pytest.mark.parametrize(
    "head",
    [
        "from setuptools import setup\n",
        "#!/usr/bin/env python\n\nfrom  distutils.core import setup\n",
        "from setuptools \\\n    import setup\n",
    ],
)
def test_a_setup_script_that_starts_with_an_import_names_no_base(imported, head):
    result = imported("--from", ".", setup_py=head + SETUP)

    assert "base" not in result["told"]
    assert result["told"]["torch"] == ">=2.1"


def test_a_dockerfile_in_lower_case_is_known_under_any_name(imported):
    result = imported("--from", "recipe", recipe="from python:3.11 as importer\n")

    assert result["told"]["base"] == "python:3.11"
