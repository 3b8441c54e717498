"""The example's CUDA extension builds, gives the right result, and leaves no nvcc in the image."""

import shutil

from bench import ROOT, Bench, Project


def with_example(bench: Bench, name: str) -> Project:
    project = bench.project(name, f'[build]\nextensions = ["./ops"]\nbuilder = "{bench.args.devel}"')
    shutil.copytree(ROOT / "examples" / "extension" / "ops", project.folder / "ops")
    return project


def run(bench: Bench) -> str:
    project = with_example(bench, "extension")
    project.set("validate", "smoke", ["python -m axpy_ops"])
    project.solve()
    project.build()
    record = project.record_of(project.validate())
    checks = {check["name"]: check for check in record["checks"]}
    assert checks["smoke 1"]["status"] == checks["GPU code"]["status"] == "passed"
    assert "axpy-ops" in checks["GPU code"]["detail"]
    assert {code["mode"] for code in record["gpu_code"]} == {"native"}
    project.envlock("report")
    assert "read by validate" in (project.folder / "envlock-report.html").read_text()
    search = ("--entrypoint=find", project.image, "/", "-xdev", "-name", "nvcc", "-type", "f")
    assert not bench.run("docker", "run", "--rm", "--network=none", "--user=0", *search).out, "it has nvcc"
    return "right result on the GPU; no nvcc in the image"
