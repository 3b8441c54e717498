"""An image whose entrypoint or command cannot start does not validate."""

import pytest

from envlock.model.spec.image import ImageSpec
from envlock.probe.commands import find_program
from envlock.validation.checks.image import check_program, default_program
from envlock.validation.report import ProbeReport, StepResult


@pytest.mark.parametrize(
    ("image", "severities"),
    [
        (ImageSpec(entrypoint=("sh", "-c"), cmd=("absent-program",)), []),
        (ImageSpec(entrypoint=("absent-program", "run")), ["error"]),
        (ImageSpec(cmd=("/absent/program",)), ["error"]),
        (ImageSpec(entrypoint=("./train.py",)), ["error"]),
        (ImageSpec(cmd=("train.py",)), ["warning"]),
    ],
)
def test_the_default_program_must_be_there(cli, image, severities):
    cli.write("", "train.py")
    found = StepResult("ok", data=find_program(default_program(image)))

    row = check_program(ProbeReport("host", 1.0, {"program": found}), image)

    assert [finding.severity for finding in row.findings] == severities
