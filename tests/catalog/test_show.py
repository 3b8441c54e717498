"""`catalog`: facts with their sources, their age, and the overlays."""

from datetime import date, timedelta

import pytest

from envlock.catalog.lookup import table_names
from envlock.workflows.catalog import show_catalog


def keys(ran):
    return [(fact["table"], fact["key"]) for fact in ran.json["facts"]]


def test_every_shipped_fact_has_a_source(facts):
    for table in table_names(facts):
        assert all(row.get("source") for row in facts.rows(table)), table


@pytest.mark.parametrize(
    ("words", "fact"),
    [
        ("torch 2.8.0+cu128 x86_64", ("torch_builds", "2.8.0 cu128 x86_64")),
        ("show torch_builds 2.8 CU128 x86_64", ("torch_builds", "2.8.0 cu128 x86_64")),
        ("image nvidia/cuda:12.6.3-base-ubuntu24.04", ("images", "12.6.3 ubuntu24.04")),
        ("driver R535", ("driver_branches", "535")),
        ("h100 pcie", ("gpus", "NVIDIA H100 PCIe")),
    ],
)
def test_finding_a_fact(cli, words, fact):
    assert keys(cli("catalog", *words.split(), "--json")) == [fact]


def test_a_source_that_is_another_table_is_followed(cli):
    assert "source         PyPI torch-2.8.0-" in cli("catalog", "torch", "2.8.0+cu128").out


def test_what_is_not_there(cli):
    assert cli("catalog", "torch", "0.1").code == 4
    assert 'did you mean "torch"' in cli("catalog", "torhc").err
    assert cli("catalog", "--dry-run").code == cli("catalog", "update", "torch").code == 2


def test_old_data_is_said_to_be_old(cli):
    ages = show_catalog().ages
    first, last = (date.fromisoformat(pick(age.as_of for age in ages)) for pick in (min, max))

    def fixes(day):
        return [finding.fix for finding in show_catalog(today=day).findings if finding.code == "catalog-old"]

    assert fixes(first) == []
    later = last + timedelta(days=400)
    assert fixes(later) == ["run `envlock catalog update`", "upgrade envlock"]
    rows = "".join(f"{name},{later},update\n" for name in ("pypi", "pytorch", "registry"))
    cli.write(f"facts,date,source\n{rows}", ".envlock/catalog/refreshed.csv")
    assert fixes(later) == ["upgrade envlock"]


def test_a_teams_fact_is_used_and_shown_with_its_file(cli):
    cli.write("name,compute_capability,source\nAcme Z9000,9.0,its data sheet\n", ".envlock/catalog/gpus.csv")
    assert cli("check", "--gpu", "Z9000", "--driver", "580", "--torch", "2.8.0+cu128").code == 0
    (fact,) = cli("catalog", "Z9000", "--json").json["facts"]
    assert (fact["sources"], fact["overlay"]) == (["its data sheet"], ".envlock/catalog/gpus.csv")
    assert cli("catalog", "H100 PCIe", "--json").json["facts"][0]["overlay"] is None


def test_mistakes_in_an_overlay_are_named(cli):
    cli.write("name\nZ1\n", ".envlock/catalog/gpu.csv")
    cli.write("name,compute_capabilty\nZ1,9.0\n", ".envlock/catalog/gpus.csv")
    shown = cli("catalog").out
    for words in (
        'did you mean "gpus"',
        'did you mean "compute_capability"',
        "1 of the table's rows without",
    ):
        assert words in shown
