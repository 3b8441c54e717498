"""A stand-in for Docker's client, for hosts that this machine cannot be: one with NVIDIA's toolkit, say.

It starts nothing. It has the images that a test gives it, notes each call, and answers `run` from a script.
"""

import json
import sys

from envlock.containers import labels
from envlock.project.judging import open_locked
from envlock.workflows.own_files import hash_own_files

_CLIENT = """
import json, os, sys
folder, words = os.path.dirname(__file__), sys.argv[1:]
with open(f"{folder}/state.json") as stream:
    state = json.load(stream)
with open(f"{folder}/calls.jsonl", "a") as stream:
    print(json.dumps(words), file=stream)

if words[0] == "version":
    print(json.dumps({"Client": {"Version": "28.5.2"}, "Server": {"Version": "28.5.2"}}))
elif words[0] == "info":
    print(json.dumps(state["security"]))
elif words[:2] == ["image", "inspect"]:
    if words[2] not in state["images"]:
        sys.exit(f"Error response from daemon: No such image: {words[2]}")
    print(json.dumps([state["images"][words[2]]]))
elif words[0] == "run":
    with open(f"{folder}/environment.json", "w") as stream:
        json.dump(dict(os.environ), stream)
    for option, code, said in state["failures"]:
        if option in words:
            print(said, file=sys.stderr)
            sys.exit(code)
elif words[0] != "rm":
    sys.exit(f"the stand-in engine cannot {words[0]}")
"""


class StandinEngine:
    def __init__(self, folder, monkeypatch):
        self._folder = folder
        self._state = {"images": {}, "failures": [], "security": ["name=seccomp,profile=builtin"]}
        self._save()
        client = folder / "docker"
        client.write_text(f"#!{sys.executable} -IS{_CLIENT}")
        client.chmod(0o755)
        monkeypatch.setenv("ENVLOCK_ENGINE", str(client))

    def add_image_of(self, file):
        """Give it the image that `build` would make of a file, with the team's files as they now are."""
        project = open_locked(file)
        stamped = {labels.LOCK_ID: project.lock_id, labels.FILES: json.dumps(hash_own_files(project))}
        image = {"Id": "sha256:" + "1" * 64, "Config": {"Labels": stamped}}
        self._state["images"][project.default_tag] = image
        self._save()

    def fail(self, option, code, said):
        """Have every `run` with this option end so."""
        self._state["failures"].append([option, code, said])
        self._save()

    def secure_with(self, option):
        self._state["security"].append(f"name={option}")
        self._save()

    @property
    def runs(self):
        """The arguments of each `run` so far."""
        calls = map(json.loads, (self._folder / "calls.jsonl").read_text().splitlines())
        return [words for words in calls if words[0] == "run"]

    @property
    def environment(self):
        """The variables of the client in its last `run`."""
        return json.loads((self._folder / "environment.json").read_text())

    def _save(self):
        (self._folder / "state.json").write_text(json.dumps(self._state))
