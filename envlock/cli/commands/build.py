"""Build the locked image, and load it into Docker or Podman.

envlock writes the layers itself, so that a lock gives one digest on every machine and engine.
Whatever `solve` left unpinned is pinned first, and the lock is judged again. The image gets its name only
after its packages have been checked. What the steps print is kept in .envlock/build.log.
With image.repository set, the image or its unchanged layers are taken from there if it has them.
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from envlock.cli.command import Command, by_verdict
from envlock.cli.flags import add_file, add_sources, settings_of
from envlock.cli.output import Output, progress
from envlock.model.errors import InputError
from envlock.model.wording import size_in_words
from envlock.system.progress import silent
from envlock.workflows.build import Built, Prepared, build, prepare

EXAMPLE = """envlock build
envlock build --push --no-load
envlock build --tag registry.example.com/ml/trainer:v3 --push
envlock build --wheelhouse wheels --network none
envlock build --oci trainer.oci --no-load
envlock build --prepare context && docker build context"""


def configure(parser: ArgumentParser) -> None:
    add_file(parser)
    parser.add_argument("-t", "--tag", metavar="NAME", help="the image's name (default: NAME:LOCK-ID)")
    parser.add_argument(
        "--network", metavar="NET", help="the network of the build's steps, such as host or none"
    )
    parser.add_argument(
        "--push", action="store_true", help="push to image.repository or as --tag, and record the digest"
    )
    parser.add_argument(
        "--verify", action="store_true", help="build twice, cold, and name any file that differs"
    )
    parser.add_argument(
        "--no-cache", action="store_true", help="use no earlier layer or image, here or in image.repository"
    )
    parser.add_argument("--bundle", metavar="DIR", type=Path, help="take all from a bundle, with no network")
    parser.add_argument(
        "--dockerfile", action="store_true", help="let the engine build the rendered Dockerfile"
    )
    parser.add_argument(
        "--oci", metavar="DIR", type=Path, help="also write an OCI layout, for Apptainer or skopeo"
    )
    parser.add_argument(
        "--no-load", action="store_true", help="do not give the engine the image, which is quicker"
    )
    parser.add_argument(
        "--prepare", metavar="DIR", type=Path, help="only write a context for another builder"
    )
    parser.add_argument(
        "--engine", metavar="COMMAND", help="docker or podman (default: the first that answers)"
    )
    parser.add_argument("-q", "--quiet", action="store_true", help="do not show the steps")
    add_sources(parser)


def run(args: Namespace) -> Built | Prepared:
    settings = settings_of(args)
    log = silent if args.quiet else progress
    if args.prepare:
        if args.tag or args.push or args.verify or args.oci:
            raise InputError("--prepare builds nothing", "leave out --tag, --push, --verify and --oci")
        return prepare(args.file, out=args.prepare, bundle=args.bundle, settings=settings, progress=log)

    return build(
        args.file,
        tag=args.tag,
        network=args.network,
        push=args.push,
        verify=args.verify,
        no_cache=args.no_cache,
        bundle=args.bundle,
        dockerfile=args.dockerfile,
        oci=args.oci,
        load=not args.no_load,
        settings=settings,
        progress=log,
    )


def show(result: Built | Prepared, out: Output) -> None:
    out.findings(result.findings)
    if isinstance(result, Prepared):
        out.line(f"wrote a build context to {result.context}")
        if result.indexes:
            out.line(
                f"its build installs from: {', '.join(result.indexes)} (mirrors go in the secret `network`)"
            )
    elif result.verdict == "fails":
        out.verdict(result.verdict, "no image was kept")
    else:
        rows = [("image", result.tag), ("digest", result.digest), ("id", result.id), ("lock", result.lock_id)]
        rows += [("taken from", result.taken_from), ("pushed", result.pushed), ("folder", result.oci)]
        rows += [("size", size_in_words(result.size)), ("engine", result.engine)]
        out.table((name, value) for name, value in rows if value)
        out.next_step("`envlock validate` tries the image on a GPU; with none here, add --no-gpu")


def exit_code(result: Built | Prepared) -> int:
    return by_verdict(result) if isinstance(result, Built) else 0


COMMAND = Command(configure=configure, run=run, show=show, exit_code=exit_code)
