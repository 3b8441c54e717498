"""devcontainer.json, which gives the image to an editor. The format is that of containers.dev."""

import json
from collections.abc import Sequence

from envlock.containers.labels import VENV
from envlock.model.identity import digest_of
from envlock.model.lock import Lock
from envlock.model.spec import Spec


def devcontainer_text(spec: Spec, lock: Lock, lock_file: str, variant: str, code: Sequence[str]) -> str:
    """Return the file. It names no lock id, so that a solve does not make it stale.

    `lock_file` and the folders of `code` are paths from the folder that the editor opens.
    """
    tag = "-".join(filter(None, [f"{spec.name}:devcontainer", variant]))
    settings: dict[str, object] = {
        "name": spec.name,
        "initializeCommand": ["envlock", "build", "--file", lock_file, "--tag", tag],
        "image": tag,
        "hostRequirements": {"gpu": "optional"},
        # DataLoader's workers need more shared memory than Docker's 64 MB. Only what is used takes any.
        "runArgs": [f"--platform={lock.platform}", "--shm-size=16g"],
        "init": True,
        # Debian's /etc/profile, which the editor would read otherwise, takes the venv off the PATH.
        "userEnvProbe": "none",
        "customizations": {
            "vscode": {
                "extensions": ["ms-python.python"],
                "settings": {"python.defaultInterpreterPath": f"{VENV}/bin/python"},
            }
        },
    }

    # The editor gives a user the caller's uid only if it has a name, and the image's USER is a number.
    if not spec.image.user:
        settings["remoteUser"] = "envlock"

    if code:
        folders = [f"${{containerWorkspaceFolder}}/{folder}".removesuffix("/.") for folder in code]
        folders += filter(None, [spec.image.env.get("PYTHONPATH")])
        settings["remoteEnv"] = {"PYTHONPATH": ":".join(folders)}

    body = json.dumps(settings, indent=2) + "\n"
    return f"{_header(body)}\n{body}"


def is_as_rendered(text: str) -> bool:
    """Say whether envlock wrote this text and nobody has edited it since, as editors offer to do."""
    first, _, body = text.partition("\n")
    return first == _header(body)


def _header(body: str) -> str:
    return (
        f"// Written by `envlock render --devcontainer` ({digest_of(body)[7:15]}). Once edited, it is yours."
    )
