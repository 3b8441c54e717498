"""An apt archive on loopback, of small packages made on the spot."""

import hashlib
import re
import subprocess

from tests.support.servers import Answer, Server
from tests.support.tools import need_tool


class Archive(Server):
    """Unsigned, at /debian. `sources` is a shell command that makes it an image's only archive."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder
        self.packages = {}
        self.release = "Date: Sat, 01 Mar 2025 10:00:00 UTC"
        self.root = f"{self.url}/debian"
        self.sources = sources_for(self.root)

    def publish(self, name, version, depends=None):
        """Add a package that installs /usr/share/NAME with its version, in place of any older one."""
        tree = self.folder / f"{name}_{version.replace(':', '')}"
        control = (
            f"Package: {name}\nVersion: {version}\nArchitecture: all\nMaintainer: tests\nDescription: x\n"
        )
        control += f"Depends: {depends}\n" if depends else ""
        for path, text in {"DEBIAN/control": control, f"usr/share/{name}": version}.items():
            (tree / path).parent.mkdir(parents=True)
            (tree / path).write_text(text)
        deb = tree.with_name(f"{tree.name}_all.deb")
        subprocess.run([need_tool("dpkg-deb"), "--build", tree, deb], check=True, capture_output=True)
        self.packages[name] = (control, f"pool/{deb.name}", deb.read_bytes())

    def usual_answer(self, asked):
        listing = "\n".join(
            f"{control}Filename: {path}\nSize: {len(data)}\nSHA256: {hashlib.sha256(data).hexdigest()}\n"
            for control, path, data in self.packages.values()
        ).encode()
        sums = f" {hashlib.sha256(listing).hexdigest()} {len(listing)} Packages"
        files = {path: data for _, path, data in self.packages.values()}
        files |= {
            "Packages": listing,
            "Release": f"{self.release}\nSHA256:\n{sums}\n".encode(),
        }
        data = files.get(re.sub(r"^/debian/(\./)?", "", asked.path))
        return Answer(404) if data is None else Answer(200, data)


def sources_for(root):
    return f"echo 'deb [trusted=yes] {root} ./' > /etc/apt/sources.list"
