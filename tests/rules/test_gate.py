import pytest

from envlock.model.archs import Arch
from envlock.model.versions import Dotted
from envlock.rules.gate import GateHost, MalformedGate, admits

HOST = GateHost(Dotted("12.2"), Dotted("535.104.05"), Arch(8, 0), "nvidia")


@pytest.mark.parametrize(
    ("expression", "starts"),
    [
        ("", True),
        ("cuda>=12.2", True),
        ("cuda>=12.10", False),
        ("cuda=12.2.0", True),
        ("CUDA>12.2", False),
        ("cuda>=12.8 brand=NVIDIA,driver>=535,driver<536", True),
        ("cuda>=12.8 brand=tesla,driver>=535,driver<536", False),
        ("cuda>=12.8  brand!=geforce,,arch>=8.0", True),
        ("arch<8", False),
        ("cuda>=12.0 nonsense", True),
        ("cuda>=12.8,nonsense", False),
    ],
)
def test_alternatives_and_conditions(expression, starts):
    assert admits(expression, HOST) is starts


@pytest.mark.parametrize(
    "expression", ["cuda>=12.8 nonsense", "memory>=8", "brand>=tesla", "cuda>=x", "cuda>="]
)
def test_a_malformed_condition_that_is_reached_is_an_error(expression):
    with pytest.raises(MalformedGate):
        admits(expression, HOST)


def test_with_no_gpu_arch_and_brand_hold():
    assert admits("brand=tesla,arch>=9.0", HOST._replace(arch=None, brand=None))


def test_every_gate_in_the_catalog_admits_its_own_driver_and_no_ancient_one(facts):
    for row in facts.rows("image_require_cuda"):
        own = HOST._replace(cuda=Dotted(row["cuda"]).series)
        assert admits(row["expression"], own)
        assert not admits(row["expression"], HOST._replace(cuda=Dotted("8.0"), driver=Dotted("375")))
