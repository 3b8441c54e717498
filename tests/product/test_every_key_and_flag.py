"""Every key of the file and every flag of a command is used by some test."""

import ast
import re
from collections import defaultdict
from functools import cache
from pathlib import Path
from typing import get_args

from envlock.cli.main import COMMANDS, parser_for
from envlock.model.codec import is_record
from envlock.model.spec import Spec
from scripts.json_schemas import hints

TESTS = Path(__file__).parents[1]


@cache
def strings_by_file():
    """Return the string literals of each test file, less docstrings."""
    found = {}
    for path in TESTS.rglob("*.py"):
        if path != Path(__file__) and "formats" not in path.parts:
            nodes = list(ast.walk(ast.parse(path.read_text())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            literals = [node for node in nodes if isinstance(node, ast.Constant) and node not in docstrings]
            found[path] = "\n".join(node.value for node in literals if isinstance(node.value, str))
    return found


def keys_of(record, prefix=""):
    for name, annotation in hints(record).items():
        key = prefix + name.removesuffix("_")
        tables = list(records_in(annotation))
        if not tables:
            yield key
        for table in tables:
            yield from keys_of(table, f"{key}.")


def records_in(annotation):
    if isinstance(annotation, type) and is_record(annotation):
        yield annotation
    for inner in get_args(annotation):
        yield from records_in(inner)


def is_set(key, texts):
    """Return whether some file assigns the key, and names its table too."""
    *tables, name = key.split(".")
    assigned = re.compile(rf"(?<![\w-]){name} ?= ?")
    return any(assigned.search(text) and all(table in text for table in tables[-1:]) for text in texts)


def is_given(command, spellings, texts):
    """Return whether some file names both the command and the flag."""
    flag = re.compile("|".join(rf"(?<![\w-]){spelling}(?![\w-])" for spelling in spellings))
    return any(flag.search(text) and re.search(rf"(?m)(?:^|envlock ){command}\b", text) for text in texts)


def test_every_key_is_set_by_a_test():
    texts = strings_by_file().values()

    assert [key for key in keys_of(Spec) if not is_set(key, texts)] == []


def commands_by_flag():
    """Return the commands that have each flag. One function gives some flags to several commands."""
    commands = defaultdict(list)
    for command in COMMANDS:
        for action in parser_for(command)._actions:
            if action.option_strings:
                commands[tuple(action.option_strings), action.help].append(command)
    return commands


def test_every_flag_is_given_by_a_test():
    texts = strings_by_file().values()
    unused = [
        f"{commands[0]} {spellings[-1]}"
        for (spellings, _), commands in commands_by_flag().items()
        if not any(is_given(command, spellings, texts) for command in commands)
    ]

    assert unused == []


def test_a_key_or_a_flag_that_is_only_named_in_passing_does_not_count():
    assert not is_set("image.user", ["[image]\nthe user of the image", "user = 1"])
    assert not is_given("build", ["--push"], ["build\n--pushed", "promote\n--push"])
