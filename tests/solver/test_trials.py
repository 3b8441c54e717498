"""The loop that every offered fix goes through."""

from envlock.solver.trials import working_changes


def halve(number):
    return number // 2 if number % 2 == 0 else None


def test_only_the_first_change_of_each_kind_that_works_is_offered():
    rest = iter([1, 4, 6])

    working = working_changes([rest, [3, 5], [0]], halve, "{} gives {}".format)

    assert working == [(4, 2, "4 gives 2"), (0, 0, "0 gives 0")]
    assert list(rest) == [6]


def test_changes_that_read_the_same_are_offered_once():
    working = working_changes([[2], [4]], halve, lambda change, outcome: "halve it")
    assert [tried.description for tried in working] == ["halve it"]
