"""Rewrite the catalog's system_libraries.csv from Debian's lists of which package holds which file.

usage: python -m scripts.update_system_libraries ARCHIVE_URL

To add a library, add a row with its soname alone and run this. Ubuntu's names are taken to be Debian's:
Debian 12's for 22.04, and Debian 13's for 24.04 and later. No Ubuntu archive was read.
"""

import csv
import gzip
import re
import sys

import requests

from envlock.catalog.files import SHIPPED, read_rows

TABLE = SHIPPED / "system_libraries.csv"
SUITES = {"package": "bookworm", "since_t64": "trixie"}


def holders(archive: str, suite: str) -> dict[str, str]:
    """Return the package of each library that the loader finds by itself. Of several, the shortest name."""
    reply = requests.get(f"{archive.rstrip('/')}/dists/{suite}/main/Contents-amd64.gz", timeout=300)
    lines = re.findall(
        r"(?m)^(?:usr/)?lib/x86_64-linux-gnu/([^/\s]+)\s+(\S+)$", gzip.decompress(reply.content).decode()
    )
    return {
        soname: min((each.rpartition("/")[2] for each in names.split(",")), key=len)
        for soname, names in lines
    }


def main(archive: str) -> None:
    known = {column: holders(archive, suite) for column, suite in SUITES.items()}
    rows = []
    for soname in sorted({row["soname"] for row in read_rows(TABLE)}):
        names = {column: packages.get(soname, "") for column, packages in known.items()}
        if not any(names.values()):
            print(f"no package holds {soname}, so it is dropped")
            continue
        rows.append({"soname": soname, **names, "source": "Debian's Contents-amd64 of bookworm and trixie"})
    with TABLE.open("w", newline="") as stream:
        writer = csv.DictWriter(stream, rows[0], lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    main(sys.argv[1])
