"""A vulnerability service on loopback, with the two calls of OSV's API that `uv audit` makes."""

import json

from packaging.version import Version

from tests.support.servers import Answer, Server


class Osv(Server):
    """Like OSV, it lists only ids in a batch, and matches a version against the ranges of each advisory."""

    def __init__(self):
        super().__init__()
        self.advisories = {}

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


def _holds(version, introduced, fixed):
    return Version(introduced) <= version and (fixed is None or version < Version(fixed))


def _json(data):
    return Answer(200, json.dumps(data).encode(), (("Content-Type", "application/json"),))
