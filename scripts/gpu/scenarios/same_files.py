"""The example with real torch and an extension has the same files, assembled or built from its Dockerfile."""

from bench import Bench
from scenarios.extension import with_example

# Some releases of BuildKit leave the folders of their mounts behind, and the engine writes the rest.
LEFT_OUT = ["/run", "/var/cache/envlock", "/etc/hosts", "/etc/hostname", "/etc/resolv.conf"]
FIND = f"find / -xdev {' '.join(f'-path {path} -prune -o' for path in LEFT_OUT)}"
LISTING = rf"{FIND} -printf '%p %y %m %U %G %l\n'; {FIND} -type f -print0 | xargs -0 sha256sum"


def run(bench: Bench) -> str:
    project = with_example(bench, "same_files")
    project.solve()

    listings = []
    for tag, flags in {"same:assembled": (), "same:by-dockerfile": ("--dockerfile",)}.items():
        project.envlock("build", "--network", "host", "--tag", tag, *flags)
        shell = ("--rm", "--pull=never", "--network=none", "--user=0", "--entrypoint=sh", tag)
        file = project.folder / "listing.txt"
        file.touch()
        mount = f"--mount=type=bind,source={file},target=/run/listing.txt"
        bench.run("docker", "run", mount, *shell, "-ec", f"({LISTING}) > /run/listing.txt")
        listings.append(set(file.read_text().splitlines()))

    differing = sorted(listings[0] ^ listings[1])
    assert not differing, f"{len(differing)} lines differ, such as {differing[:10]}"
    assert any("libtorch_cuda.so" in line for line in listings[0])
    return f"{len(listings[0])} lines of paths, modes, owners and hashes are the same"
