"""Flags that several commands share."""

from argparse import Action, ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from envlock.system.settings import Settings, load_settings


class _File(Action):
    """Sets `file`, and keeps every one that was given in `files`."""

    def __call__(self, parser: ArgumentParser, args: Namespace, value: Any, flag: str | None = None) -> None:
        args.file = value
        args.files = [*args.files, value]
        if len(args.files) > 1 and not self.const:
            parser.error("-f is given twice, and this command takes one file")


def add_file(parser: ArgumentParser, *, several: bool = False) -> None:
    parser.set_defaults(files=[])
    parser.add_argument(
        "-f",
        "--file",
        action=_File,
        const=several,
        type=Path,
        default=Path("env.lock.toml"),
        help="the lock file (default: %(default)s)",
    )


def add_sources(parser: ArgumentParser) -> None:
    """Add the flags for where packages come from. `settings_of` reads them."""
    parser.add_argument("--index-url", metavar="URL", help="the index that stands for PyPI")
    parser.add_argument(
        "--torch-index", metavar="URL", help="a mirror of PyTorch's index: the URL above cu126/"
    )
    parser.add_argument("--wheelhouse", metavar="DIR", help="a folder of wheels, in place of every index")


def settings_of(args: Namespace) -> Settings:
    """Return the machine's settings, overridden by any flag named after one of them."""
    return load_settings(**{key: getattr(args, key, None) for key in Settings._fields})
