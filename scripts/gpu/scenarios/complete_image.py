"""Five common packages on the bare base, with no apt or env written by hand, work under two uids."""

from bench import ROOT, Bench

PACKAGES = ["numpy", "torchvision", "transformers", "lightning", "mpi4py", "cupy-cuda13x"]
UIDS = ("10001", "54321")


def run(bench: Bench) -> str:
    project = bench.project("complete_image")
    project.set("python", "packages", PACKAGES)
    project.solve()
    project.build()
    record = project.record_of(project.validate().expect("verdict: works"))
    program = (ROOT / "scripts" / "gpu" / "first_lines.py").read_text()
    for uid in UIDS:
        start = project.container(record["access"], f"--user={uid}", "--shm-size=1g")
        with bench.turn():
            bench.run(*start, "python", "-c", program).expect("all first lines ran")
    return f"{len(record['checks'])} checks passed, and the first lines ran as {' and '.join(UIDS)}"
