"""Flags that several commands share."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.system.settings import Settings, load_settings


def add_file(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-f", "--file", type=Path, default=Path("env.lock.toml"), help="the lock file (default: %(default)s)"
    )


def add_sources(parser: ArgumentParser) -> None:
    """Flags for where packages come from; read them with `settings_of`."""
    parser.add_argument("--index-url", metavar="URL", help="the index that stands for PyPI")
    parser.add_argument(
        "--torch-index", metavar="URL", help="a mirror of PyTorch's index: the URL above cu126/"
    )
    parser.add_argument("--wheelhouse", metavar="DIR", help="a folder of wheels, in place of every index")


def settings_of(args: Namespace) -> Settings:
    """The machine's settings, overridden by any flag named after one of them."""
    return load_settings(**{key: getattr(args, key, None) for key in Settings._fields})
