"""How old the facts are."""

from collections.abc import Iterator
from datetime import date
from typing import Literal, NamedTuple

from envlock.catalog.tables import Catalog
from envlock.model.errors import InputError
from envlock.model.findings import Finding, warning

Source = Literal["pypi", "pytorch", "registry"]
SOURCES: dict[Source, str] = {
    "pypi": "torch's builds on PyPI",
    "pytorch": "torch's builds on its own index",
    "registry": "NVIDIA's images",
}
_TOPICS: dict[str, str] = {**{str(key): text for key, text in SOURCES.items()}, "shipped": "all other facts"}
# torch is released about every two months, and a driver branch about every three.
_OLD_AFTER_DAYS = {"shipped": 180}
_USUAL_DAYS = 90


class Age(NamedTuple):
    facts: str
    description: str
    as_of: str
    days: int
    old: bool


def ages(facts: Catalog, today: date | None = None) -> tuple[Age, ...]:
    newest: dict[str, date] = {}
    for row in facts.rows("refreshed"):
        try:
            newest[row["facts"]] = max(date.fromisoformat(row["date"]), newest.get(row["facts"], date.min))
        except ValueError:
            raise InputError(f"{row['date']!r} is not a date", "correct it", file="refreshed.csv") from None

    days = {name: ((today or date.today()) - newest[name]).days for name in _TOPICS if name in newest}
    return tuple(
        Age(
            facts=name,
            description=_TOPICS[name],
            as_of=str(newest[name]),
            days=age,
            old=age > _OLD_AFTER_DAYS.get(name, _USUAL_DAYS),
        )
        for name, age in days.items()
    )


def check_age(facts: Catalog, today: date | None = None) -> Iterator[Finding]:
    old = [age for age in ages(facts, today) if age.old]
    refreshable = [age for age in old if age.facts in SOURCES]
    shipped = [age for age in old if age not in refreshable]
    for group, fix in ((refreshable, "run `envlock catalog update`"), (shipped, "upgrade envlock")):
        if group:
            what = ", ".join(f"{age.description} ({age.as_of})" for age in group)
            message = f"the catalog is {min(age.days for age in group)} days old for {what}"
            yield warning("catalog-old", "framework", f"{message}, and may lack newer releases", fix)
