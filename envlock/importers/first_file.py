"""The text of a first `env.lock.toml`: each value with its origin, and the other keys as examples."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from envlock.fleet.pasted.values import one_line
from envlock.fleet.pools import DerivedPool
from envlock.importers.bases import HOLDS_TORCH
from envlock.importers.reading import Carried, Clue, Reading
from envlock.lockfile.writer import toml_key, toml_value
from envlock.model.bases import NVIDIA_CUDA, Base, Reference
from envlock.model.hardware import DEFAULT_PLATFORM
from envlock.model.spec import FORMAT
from envlock.model.spec.build import parse_arch_list

_COLUMN = 36
_HEAD = """\
# What the image must run on and hold. Only [[pools]] is required: `envlock solve` chooses what is left out,
# appends its choices as [lock], and leaves the rest of this file as it is."""
_KEPT = "# A value marked `from` keeps today's version. Delete its line to let the solver choose."


def first_file(name: str, pools: Sequence[DerivedPool], reading: Reading, base: Base | None) -> str:
    clues = reading.clues
    arch_list = clues.get("arch_list")
    if arch_list and arch_list.value:
        arch_list = arch_list._replace(value=parse_arch_list(arch_list.value))

    sections: list[Iterable[str]] = [
        [_HEAD, _KEPT] if clues.keys() - {"platform"} or reading.packages else [_HEAD],
        [f"format = {FORMAT}", _line("name", name, "the image's name")],
        *(map(_pool, pools) if pools else [_no_pool()]),
        [
            "[image]",
            *_image(reading, base),
            *_list("apt", reading.apt.values(), ["git"], "system packages"),
            *_carried(reading.carried),
        ],
        [
            "[python]",
            *_key("version", clues.get("python"), "3.12", "the default is one that torch has wheels for"),
            *_packages(reading),
            *_project(reading),
            *(
                line
                for key, clues in reading.python_lists.items()
                if clues
                for line in _list(key, clues.values(), [], "")
            ),
        ],
        [
            "[torch]",
            *_key(
                "version", clues.get("torch"), ">=2.6", "the default is the newest that runs on every pool"
            ),
            *_key("suffix", clues.get("suffix"), "cu126", "the CUDA build"),
            _example("source", "pypi", "consider only the builds that PyPI serves"),
        ],
        [
            "[build]",
            *_list("extensions", reading.extensions.values(), ["./ops"], "compiled against the locked torch"),
            *_key("arch_list", arch_list, "8.0;9.0+PTX", "the default is the pools' GPUs, plus PTX"),
        ],
        [
            "[policy]",
            _example("compat", "minor", "or strict (driver >= runtime), or forward (also cuda-compat)"),
            _example("capabilities", ["bf16"], "every pool must be able to use these"),
        ],
        _remarks("Not read, and may install or replace torch:", reading.unread),
        _remarks("Not carried over:", reading.left_out),
    ]
    return "\n\n".join(filter(None, map(_section, sections))) + "\n"


def _section(lines: Iterable[str]) -> str:
    """Return the lines of one table.

    A table that holds only examples is itself a comment, so that one of its name can be added anywhere.
    """
    first, *rest = list(lines) or [""]
    unused = first.startswith("[") and all(line.startswith("#") for line in rest)
    return "\n".join([f"# {first}" if unused else first, *rest])


def _commented(text: str, comment: str) -> str:
    return f"{text:<{_COLUMN - 2}}  # {one_line(comment)}"


def _line(key: str, value: object, comment: str) -> str:
    return _commented(f"{key} = {toml_value(value)}", comment)


def _example(key: str, value: object, comment: str) -> str:
    return _commented(f"# {key} = {toml_value(value)}", comment)


def _from(origin: str, remark: str | None = None) -> str:
    return f"from {origin}" + (f": {remark}" if remark else "")


def _paragraph(text: str, indent: str = "") -> list[str]:
    return textwrap.wrap(
        one_line(text),
        110,
        initial_indent=f"# {indent}",
        subsequent_indent="# " + " " * len(indent),
        break_long_words=False,
        break_on_hyphens=False,
    )


def _key(key: str, clue: Clue | None, example: str, meaning: str) -> list[str]:
    if clue is None:
        return [_example(key, example, meaning)]
    if clue.value is None:
        return _paragraph(f"{key} cannot be told ({clue.origin}): {clue.remark}")
    return [_line(key, clue.value, _from(clue.origin, clue.remark))]


def _packages(reading: Reading) -> list[str]:
    """Return the lines of the `packages` key.

    The key is there even when it is empty, so that `add` fills it in this place.
    """
    if reading.packages:
        return _list("packages", reading.packages.values(), [], "")
    return [_line("packages", [], 'as pip reads them, such as "torchvision", "numpy>=2"')]


def _list(key: str, clues: Iterable[Clue], example: list[str], meaning: str) -> list[str]:
    lines = [_commented(f"    {toml_value(clue.value)},", _from(clue.origin, clue.remark)) for clue in clues]
    return [f"{key} = [", *lines, "]"] if lines else [_example(key, example, meaning)]


def _project(reading: Reading) -> Iterator[str]:
    if reading.project:
        meaning = "its dependencies are locked, and its code is installed"
        yield _line("project", reading.project.value, _from(reading.project.origin, meaning))
        yield (
            _line("extras", reading.extras, "of the project")
            if reading.extras
            else _example("extras", ["train"], "of the project")
        )


def _carried(carried: Carried) -> Iterator[str]:
    for key, (value, origin) in carried.keys.items():
        yield _line(key, value, _from(origin))
    user, origin = carried.keys.get("user", ("root", ""))
    if (name := str(user).partition(":")[0]) != "root" and not name.isdigit():
        yield _line("steps", [f"id {name} >/dev/null 2>&1 || useradd --create-home {name}"], _from(origin))
    if carried.copies:
        yield "copy = ["
        for source, target, origin in carried.copies:
            yield _commented(f"    {toml_value({'from': source, 'to': target})},", _from(origin))
        yield "]"

    for table, values in (("env", carried.env), ("labels", carried.labels)):
        for name, (text, origin) in values.items():
            yield _line(f"{table}.{toml_key(name)}", text, _from(origin))


def _pool(pool: DerivedPool) -> Iterator[str]:
    yield _commented("[[pools]]", "a group of like hosts; one image must run on all pools")
    yield f"name = {toml_value(pool.name)}"
    yield _line("gpus", pool.gpus, _from(pool.origin))
    if pool.driver:
        yield _line(
            "driver", str(pool.driver), f"the oldest, {_from(pool.driver_origin or pool.origin, pool.remark)}"
        )
    else:
        yield _example("driver", "535", "the oldest driver in the pool; without it, no driver is checked")


def _no_pool() -> Iterator[str]:
    yield "# No source tells which GPUs this runs on. Name them here, or `envlock solve` will stop."
    yield "[[pools]]"
    yield _line("gpus", [], 'such as "A100", an nvidia-smi name, "8.0" or a cloud instance type')
    yield _example("driver", "535", "the oldest driver in the pool")


def _image(reading: Reading, base: Base | None) -> Iterator[str]:
    clue, platform, cuda = (reading.clues.get(key) for key in ("base", "platform", "cuda"))
    if platform and platform.value != DEFAULT_PLATFORM:
        yield from _key("platform", platform, "", "")
    if (
        clue
        and clue.value
        and base
        and base.distro
        and base.variant
        and Reference.parse(clue.value).repository == NVIDIA_CUDA
    ):
        yield _line("cuda", str(base.cuda), _from(clue.origin, clue.value))
        yield _line("variant", base.variant, _from(clue.origin))
        yield _line("cudnn", base.cudnn, _from(clue.origin))
        yield _line("distro", base.distro, _from(clue.origin))
        return
    if clue and clue.remark == HOLDS_TORCH:
        yield from _paragraph(
            f"Today's base is {clue.value} ({clue.origin}). "
            "envlock installs torch itself, so a plain CUDA base will do."
        )
    elif clue:
        yield from _key("base", clue, "", "")
    if cuda or not clue:
        yield from _key("cuda", cuda, "12.6", "the default follows torch's build")
    if not clue:
        yield _example("variant", "base", "or runtime, or devel; the default is the smallest that suffices")
        yield _example("distro", "ubuntu24.04", "or give your own image as `base`")


def _remarks(title: str, clues: Sequence[Clue]) -> Iterator[str]:
    by_reason: dict[tuple[str | None, str], list[Clue]] = {}
    for clue in clues:
        by_reason.setdefault((clue.remark, clue.origin.partition(":")[0]), []).append(clue)
    if clues:
        yield f"# {title}"
    for (reason, file), alike in by_reason.items():
        origin = alike[0].origin if len({clue.origin for clue in alike}) == 1 else file
        yield from _paragraph(f"{', '.join(str(clue.value) for clue in alike)} ({origin}): {reason}", "- ")
