"""The simple repository API: reading a project's page (PEP 503 and 691), and writing one."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from html.parser import HTMLParser
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote, urljoin, urlsplit

ACCEPT = "application/vnd.pypi.simple.v1+json, application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"
_WHEEL = re.compile(r"[A-Za-z0-9][\w.]*-([0-9][\w.+!]*)(?:-([0-9]+)\w*)?(?:-[\w.]+){3}\.whl", re.ASCII)
_SDIST = re.compile(r"[\w.-]+?-([0-9][\w.+!-]*?)\.(?:tar\.gz|tar\.bz2|tgz|zip)", re.ASCII)


class IndexFile(NamedTuple):
    """`url` is a path for a file on disk, and holds the index's credentials where it needs them.

    `home` names its index, where it is listed among the files of another.
    """

    name: str
    url: str
    sha256: str | None = None
    size: int | None = None
    requires_python: str | None = None
    yanked: bool = False
    has_metadata: bool = False
    uploaded: str | None = None
    home: str | None = None

    @property
    def is_wheel(self) -> bool:
        return self.name.endswith(".whl")

    @property
    def version(self) -> str:
        """The file's version; empty if it is neither a wheel nor an sdist."""
        found = _WHEEL.fullmatch(self.name) or _SDIST.fullmatch(self.name)
        return found[1].lower() if found else ""

    @property
    def build(self) -> int:
        found = _WHEEL.fullmatch(self.name)
        return int(found[2] or -1) if found else -1


def parse_page(url: str, content_type: str, body: bytes) -> list[IndexFile]:
    """Return the wheels and sdists on a page, or `ValueError` if it is not an index's page."""
    text = body.decode()
    try:
        files = list(_from_json(url, text) if "json" in content_type else _from_html(url, text))
    except (TypeError, KeyError, AttributeError, RecursionError) as problem:
        raise ValueError(problem) from None
    return [file for file in files if file.version]


def _from_json(url: str, text: str) -> Iterator[IndexFile]:
    for entry in json.loads(text)["files"]:
        size = entry.get("size")
        yield IndexFile(
            name=str(entry["filename"]),
            url=_absolute(url, entry["url"]),
            sha256=_sha256(entry["hashes"].get("sha256")),
            size=size if isinstance(size, int) else None,
            requires_python=str(entry.get("requires-python") or "") or None,
            yanked=bool(entry.get("yanked")),
            has_metadata=bool(entry.get("core-metadata") or entry.get("dist-info-metadata")),
            uploaded=str(entry.get("upload-time") or "")[:10] or None,
        )


def _from_html(url: str, text: str) -> Iterator[IndexFile]:
    links: list[dict[str, Any]] = []

    class Links(HTMLParser):
        def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
            if tag == "a" and dict(attrs).get("href"):
                links.append(dict(attrs))

    Links().feed(text)
    files = [_linked(url, link) for link in links]
    if not any(file.version for file in files) and not re.search(
        "(?i)links for|pypi:repository-version", text
    ):
        raise ValueError("no links to packages")
    return iter(files)


def _linked(url: str, link: Mapping[str, Any]) -> IndexFile:
    address, _, fragment = link["href"].partition("#")
    metadata = link.get("data-core-metadata") or link.get("data-dist-info-metadata")
    return IndexFile(
        name=file_name(address),
        url=_absolute(url, address),
        sha256=_sha256(fragment.removeprefix("sha256=")) if fragment.startswith("sha256=") else None,
        requires_python=link.get("data-requires-python"),
        yanked="data-yanked" in link,
        has_metadata=metadata not in (None, "false"),
        uploaded=(link.get("data-upload-time") or "")[:10] or None,
    )


def file_name(url: str) -> str:
    return unquote(urlsplit(url).path.rpartition("/")[2])


def _absolute(page: str, link: str) -> str:
    return link if link.startswith(("https://", "http://")) else urljoin(page, link)


def _sha256(text: object) -> str | None:
    return text.lower() if isinstance(text, str) and re.fullmatch("[0-9a-fA-F]{64}", text) else None


def write_index(folder: Path, pages: Mapping[str, Iterable[IndexFile]]) -> str:
    """Write an index on disk that lists just these files, wherever they are. Returns its URL."""
    folder.mkdir(parents=True)
    for name, files in pages.items():
        links = "".join(map(_link_to, files))
        (folder / name).mkdir()
        (folder / name / "index.html").write_text(f"<!DOCTYPE html>\n<body>\n{links}</body>\n")
    return folder.as_uri()


def _link_to(file: IndexFile) -> str:
    address = file.url if "://" in file.url else f"file://{quote(file.url)}"
    attributes = {
        "href": address + (f"#sha256={file.sha256}" if file.sha256 else ""),
        "data-requires-python": file.requires_python,
        "data-core-metadata": "true" if file.has_metadata else None,
        "data-upload-time": f"{file.uploaded or '1970-01-01'}T00:00:00Z",
        "data-yanked": "yanked" if file.yanked else None,
    }
    shown = " ".join(f'{key}="{escape(value)}"' for key, value in attributes.items() if value)
    return f"<a {shown}>{escape(file.name)}</a>\n"
