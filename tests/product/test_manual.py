"""The manual and the schemas say what the code does."""

import re
import tomllib

import jsonschema
import pytest

from scripts.generate import generated
from scripts.json_schemas import file_schema
from tests.support.docs import ROOT, blocks_of, check_usage, run_page

PAGES = sorted(str(path.relative_to(ROOT)) for path in [ROOT / "CONTRIBUTING.md", *ROOT.glob("docs/*/*.md")])
PAGES.insert(0, "README.md")


def test_generated_files_are_fresh():
    stale = [path.name for path, text in generated().items() if not path.exists() or path.read_text() != text]
    assert not stale, "run `make generate`"


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/reference/file.md",
        "docs/reference/rules.md",
        "docs/reference/solving.md",
        "docs/how-to/automation.md",
    ],
)
def test_commands_print_what_the_page_says(cli, page):
    assert run_page(cli, page)


def test_every_command_in_the_manual_is_valid():
    assert sum(map(check_usage, PAGES)) > 100


def links_in(path):
    return re.findall(r"\]\((?!https?:)([^)]+)", path.read_text())


def anchors_in(path):
    titles = re.findall(r"(?m)^#+ (.+)", path.read_text())
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_each_example_has_a_readme():
    assert all((folder / "README.md").is_file() for folder in (ROOT / "examples").iterdir())


def test_every_link_leads_somewhere_and_the_readme_lists_every_page():
    for page in [*PAGES, *ROOT.glob("examples/*/README.md")]:
        for file, _, anchor in (link.partition("#") for link in links_in(ROOT / page)):
            target = (ROOT / page).parent / file if file else ROOT / page
            assert target.exists(), f"{page}: {file}"
            assert not anchor or anchor in anchors_in(target), f"{page}: {file}#{anchor}"
    readme = (ROOT / "README.md").read_text()
    assert [page for page in PAGES[1:] if f"({page})" not in readme] == []


def test_the_file_schema_takes_the_manuals_file_and_refuses_a_misspelt_key():
    data = tomllib.loads(blocks_of("docs/reference/file.md")[0].body)
    jsonschema.validate(data, file_schema())
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(data | {"image": {"varient": "base"}}, file_schema())
