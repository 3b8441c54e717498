"""The Dockerfile's template, with a team's own blocks laid over it."""

# Some imports are deferred, to keep the start of offline commands quick.
# ruff: noqa: PLC0415

import re
import traceback
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from envlock.model.errors import InputError, suggest
from envlock.system.files import shipped

if TYPE_CHECKING:
    from jinja2 import Environment

_TEMPLATE = "Dockerfile.j2"


class Override(NamedTuple):
    """The file named in build.template."""

    name: str
    text: str


def render_dockerfile(
    variables: Mapping[str, Any], filters: Mapping[str, Callable[..., str]], override: Override | None
) -> str:
    from jinja2 import DictLoader, StrictUndefined
    from jinja2.sandbox import ImmutableSandboxedEnvironment

    environment = ImmutableSandboxedEnvironment(
        loader=DictLoader({_TEMPLATE: (shipped("templates") / _TEMPLATE).read_text()}),
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(filters)
    if override is None:
        return environment.get_template(_TEMPLATE).render(variables)

    try:
        return _overridden(environment, override, variables)
    except InputError:
        raise
    except Exception as problem:  # A template is a program, and may fail in any way.
        frames = [f for f in traceback.extract_tb(problem.__traceback__) if f.filename == "<template>"]
        line = getattr(problem, "lineno", None) or (frames[-1].lineno if frames else None)
        message = getattr(problem, "message", None) or str(problem)
        raise InputError(f"the template fails: {message}", file=override.name, line=line) from None


def _overridden(environment: "Environment", override: Override, variables: Mapping[str, Any]) -> str:
    from jinja2 import nodes

    known = environment.get_template(_TEMPLATE).blocks
    tree = environment.parse(override.text)
    for node in tree.body:
        if isinstance(node, nodes.Block):
            if node.name not in known:
                message = f"there is no block {node.name!r}"
                fix = suggest(node.name, known)
                raise InputError(message, fix, file=override.name, line=node.lineno)
            # A block written on one line must not run into the instruction after it.
            node.body.append(nodes.Output([nodes.TemplateData("\n")], lineno=node.lineno))
        elif any(text.data.strip() for text in node.find_all(nodes.TemplateData)) and isinstance(
            node, nodes.Output
        ):
            fix = "put it in a block, such as {% block after_packages %}...{% endblock %}"
            raise InputError("text outside a block has no effect", fix, file=override.name, line=node.lineno)

    if not tree.find(nodes.Extends):
        tree.body.insert(0, nodes.Extends(nodes.Const(_TEMPLATE), lineno=1))
    tree.set_environment(environment)
    return re.sub(r"\n{3,}", "\n\n", environment.from_string(tree).render(variables))
