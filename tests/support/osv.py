"""A vulnerability service on loopback, with the two calls of OSV's API that `uv audit` makes."""

import json
import os
from pathlib import Path

from packaging.version import Version

from tests.support.servers import Answer, Server, basic


class Osv(Server):
    """Like OSV, it lists only ids in a batch, and matches a version against the ranges of each advisory."""

    def __init__(self):
        super().__init__()
        self.advisories = {}
        self.login = None

    def use(self, monkeypatch):
        """Make it all that `audit` asks. A scanner on this machine would download its database."""
        monkeypatch.setenv("ENVLOCK_OSV_URL", self.url)
        monkeypatch.setenv("PATH", path_without_scanners())
        return self

    def publish(self, id, package, *ranges, aliases=(), summary="a flaw"):
        """Add an advisory. A range is (introduced, fixed), and its `fixed` may be None."""
        events = []
        for introduced, fixed in ranges:
            events.append({"introduced": introduced})
            if fixed:
                events.append({"fixed": fixed})

        affected = {
            "package": {"name": package, "ecosystem": "PyPI"},
            "ranges": [{"type": "ECOSYSTEM", "events": events}],
        }
        record = {"id": id, "modified": "2026-01-01T00:00:00Z", "summary": summary, "aliases": list(aliases)}
        self.advisories[id] = (package, ranges, record | {"affected": [affected]})

    def usual_answer(self, asked):
        sent = {name.lower(): value for name, value in asked.headers.items()}
        if self.login and sent.get("authorization") != basic(*self.login):
            return Answer(401, headers=(("WWW-Authenticate", 'Basic realm="osv"'),))

        id = asked.path.removeprefix("/v1/vulns/")
        if id in self.advisories:
            return _json(self.advisories[id][2])
        if asked.path == "/v1/querybatch":
            return _json({"results": list(map(self._result, json.loads(asked.body)["queries"]))})
        return Answer(404)

    def _result(self, query):
        version = Version(query["version"])
        found = [
            {"id": id, "modified": record["modified"]}
            for id, (package, ranges, record) in self.advisories.items()
            if package == query["package"]["name"] and any(_holds(version, *each) for each in ranges)
        ]
        return {"vulns": found} if found else {}


def path_without_scanners():
    def has_scanner(folder):
        return any(Path(folder, name).exists() for name in ("grype", "trivy"))

    return ":".join(folder for folder in os.environ["PATH"].split(":") if not has_scanner(folder))


def _holds(version, introduced, fixed):
    return Version(introduced) <= version and (fixed is None or version < Version(fixed))


def _json(data):
    return Answer(200, json.dumps(data).encode(), (("Content-Type", "application/json"),))
