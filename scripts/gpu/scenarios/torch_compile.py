"""With build.torch_compile, validate runs torch.compile."""

from bench import Bench


def run(bench: Bench) -> str:
    project = bench.project("torch_compile", "[build]\ntorch_compile = true")
    project.solve()
    project.build()
    (trial,) = project.record_of(project.validate())["capabilities"]
    assert (trial["capability"], trial["status"]) == ("torch.compile", "verified")
    return trial["detail"]
