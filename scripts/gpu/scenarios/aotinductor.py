"""With the capability required, `envlock run` compiles an AOTInductor package, and a second run loads it.

The wheelhouse must also hold nvidia-cuda-crt and nvidia-cuda-cccl of torch's CUDA.
"""

from bench import Bench

MODEL = """
import torch
torch.manual_seed(0)
model = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.GELU()).cuda().eval()
values = torch.randn(32, 64).cuda()
"""
COMPILE = """
program = torch.export.export(model, (values,))
torch._inductor.aoti_compile_and_package(program, package_path="model.pt2")
"""
LOAD = """
import torch._inductor.codecache
torch.testing.assert_close(torch._inductor.aoti_load_package("model.pt2")(values), model(values))
print("the package agrees")
"""


def run(bench: Bench) -> str:
    project = bench.project("aotinductor", '[policy]\ncapabilities = ["aotinductor"]')
    project.solve()
    project.build()

    (project.folder / "compile_model.py").write_text(MODEL + COMPILE)
    (project.folder / "load_model.py").write_text(MODEL + LOAD)
    with bench.turn():
        project.envlock("run", "--", "python", "compile_model.py")
        project.envlock("run", "--", "python", "load_model.py").expect("the package agrees")

    (trial,) = project.record_of(project.validate())["capabilities"]
    assert (trial["capability"], trial["status"]) == ("aotinductor", "verified")
    return f"compiled and loaded through `run`; validate: {trial['detail']}"
