import pytest


@pytest.fixture
def imported(cli):
    """Reads sources for an A100 pool. The result's `told` has each value, or `?` where it cannot be told."""

    def run(*arguments, **files):
        for name, text in files.items():
            cli.write(text, name.replace("__", "/").replace("_", "."))
        ran = cli("init", "--gpu", "A100", "--driver", "580", "--force", "--json", *arguments)
        assert "error" not in ran.json, ran.out
        return ran.json | {"told": {value["key"]: value["value"] or "?" for value in ran.json["values"]}}

    return run
