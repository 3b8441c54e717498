"""Free envlock's caches, and this folder's images that no lock, point or promotion needs.

Other projects' images stay, and so does an image that you have given another name or that a container uses.
Nothing is removed from .envlock/ or from a registry.
"""

from argparse import ArgumentParser, Namespace

from envlock.cli.command import Command, always_zero
from envlock.cli.flags import add_file
from envlock.cli.output import Output
from envlock.model.wording import count_of, size_in_words
from envlock.workflows.clean import Cleaned, clean

EXAMPLE = """envlock clean --dry-run
envlock clean"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("--dry-run", action="store_true", help="say what would go, and remove nothing")
    parser.add_argument(
        "--models", action="store_true", help="also free the models and kernels that `envlock run` keeps"
    )


def run(args: Namespace) -> Cleaned:
    return clean(args.file, dry_run=args.dry_run, models=args.models)


def show(result: Cleaned, out: Output) -> None:
    rows = [("cache", cache.folder, size_in_words(cache.size)) for cache in result.caches]
    rows += [("image", image.name, size_in_words(image.size)) for image in result.images]
    out.table(rows, indent="  ")
    for sentence in result.left:
        out.line(f"note: {sentence}")

    freed = []
    if result.caches:
        freed.append(f"{size_in_words(sum(cache.size for cache in result.caches))} of caches")
    if result.images:
        size = size_in_words(sum(image.size for image in result.images))
        freed.append(f"{count_of(len(result.images), 'image')} (up to {size}, since images share layers)")

    if not freed:
        out.line("there is nothing to free")
    elif result.dry_run:
        out.line(f"would free {' and '.join(freed)}")
    else:
        out.line(f"freed {' and '.join(freed)}")


COMMAND = Command(configure=configure, run=run, show=show, exit_code=always_zero)
