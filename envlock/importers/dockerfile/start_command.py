"""Make an ENTRYPOINT or CMD start in an envlock image, which has one Python and no uv or conda."""

import posixpath
import re

_RUNNERS = ("uv", "poetry", "pdm", "pipenv", "pixi", "conda", "mamba", "micromamba")
_TAKES_A_VALUE = re.compile(
    r"-[nper]|--(?:name|prefix|cwd|environment|manifest-path|python|project|directory|package|extra|group"
    r"|env-file|with)"
)
# A program of the old image's Python environment, or the distro's Python, which lacks the packages.
_OLD_PROGRAM = re.compile(
    r".*(?:venv|conda|mamba|forge|/envs?/|\.pixi/).*?\bbin/[^/]+|/usr(?:/local)?/bin/python[0-9.]*"
)
_PLAIN_START = re.compile(r"[\w ./:=,@+-]*")
_NEEDS_A_RUNNER = re.compile(rf"(?:^|[;&|]\s*)(?:exec )?(?:\S*/)?(?:{'|'.join(_RUNNERS)})\s|bin/activate\b")


def in_new_image(words: list[str]) -> list[str] | None:
    """Return the command without `uv run` and its like, or None if it cannot start without such a tool."""
    if len(words) == 3 and re.fullmatch(r"(?:/bin/)?(?:ba)?sh", words[0]) and words[1].endswith("c"):
        script = _script_in_new_image(words[2])
        return None if script is None else [*words[:2], script]

    if words and (runner := posixpath.basename(words[0])) in _RUNNERS:
        if words[1:2] != ["run"]:
            return None
        words = _after_options(words[2:])
        # What pixi and PDM run may be a task of their manifest, and no program.
        if runner in ("pixi", "pdm") and words and not words[0].startswith("python"):
            return None

    if words and _OLD_PROGRAM.fullmatch(words[0]):
        return [posixpath.basename(words[0]), *words[1:]]
    return words


def _after_options(words: list[str]) -> list[str]:
    """Return the command that follows a runner's own options."""
    while words and words[0].startswith("-") and words[0] not in ("-m", "--module"):
        words = words[2:] if _TAKES_A_VALUE.fullmatch(words[0]) else words[1:]

    if words and words[0] in ("-m", "--module"):
        return ["python", "-m", *words[1:]]
    if words and words[0].endswith(".py"):
        return ["python", *words]
    return words


def _script_in_new_image(script: str) -> str | None:
    # Only the plain start of a script is rewritten, so that its quotes and variables stay as they are.
    plain = _PLAIN_START.match(script)
    start = plain[0].rstrip() if plain else ""
    words = in_new_image(start.split())
    if words is None:
        return None

    if words != start.split():
        script = " ".join(words) + script.removeprefix(start)
    return None if _NEEDS_A_RUNNER.search(script) else script
