import json
import random

import pytest

from envlock.fleet import differences
from envlock.project.judging import open_locked
from tests.support.upgrades import reseal

FILE = """
name = "trainer"
[[pools]]
name = "a100"
gpus = ["p4d.24xlarge"]
driver = "550.54.15"
[[pools]]
name = "old"
gpus = ["V100"]
driver = "535.54.03"
"""
A100, V100 = "NVIDIA A100-SXM4-40GB", "Tesla V100-SXM2-16GB"


@pytest.fixture
def locked(cli):
    cli.write(FILE)
    assert cli("solve", "--stack-only").code == 0
    return open_locked(cli.file)


def host(name="n1", gpu=A100, driver="550.54.15", **more):
    return {"format": 1, "host": name, "driver": driver, "gpus": [{"name": gpu}], **more}


def drift(cli, *hosts):
    return cli("drift", "-", "--json", stdin="\n".join(map(json.dumps, hosts)))


def node(name, capacity=8, **labels):
    labels = {
        "nvidia.com/" + key.replace("__", "-").replace("_", "."): value for key, value in labels.items()
    }
    return {
        "metadata": {"name": name, "labels": labels},
        "status": {"capacity": {"nvidia.com/gpu": str(capacity)}},
    }


@pytest.mark.parametrize(
    ("gpu", "driver", "code", "codes", "consequence"),
    [
        (A100, "550.54.15", 0, [], None),
        ("NVIDIA A100-SXM...", "580.65.06", 0, [], None),
        ("Tesla V100-PCI...", "535.54.03", 0, [], None),
        (A100, "535.104.05", 1, ["driver-below-floor"], "no conflict"),
        (A100, "470.57.02", 1, ["driver-too-old"], "fails"),
        (V100, "590.48.01", 1, ["driver-too-new"], "fails"),
        ("NVIDIA L4", "550.54.15", 1, ["gpu-in-no-pool"], "no conflict"),
        ("NVIDIA B200", "580.65.06", 1, ["gpu-in-no-pool", "gpu-too-new"], "fails"),
        ("NVIDIA GeForce ...", "550.54.15", 4, ["gpu-name-unknown"], "not known"),
        (A100, None, 4, ["driver-unknown"], "not known"),
    ],
)
def test_each_difference_has_a_consequence_and_an_action(cli, locked, gpu, driver, code, codes, consequence):
    ran = drift(cli, host(gpu=gpu, driver=driver))
    found = [each for each in ran.json["differences"] if each["severity"] == "error" or each["undecided"]]
    assert ran.code == code
    assert set(codes) <= {each["code"] for each in found}
    assert bool(codes) == bool(found)
    assert all(each["action"] and each["hosts"] == ["n1"] for each in found)
    assert all(consequence in each["consequence"] for each in found if each["code"] in codes)


def test_other_images_and_packages(cli, locked):
    torch = {"version": locked.lock.torch_build.label}
    fine = [
        host(torch=torch, image_lock_id=locked.lock_id),
        host("n2", image=f"reg.example/{locked.default_tag}"),
    ]
    assert drift(cli, *fine).code == 0
    for more, code in [
        ({"image_lock_id": "sha256:" + "0" * 64}, "image-differs"),
        ({"image": "trainer:0123456789ab"}, "image-differs"),
        ({"image": "trainer:latest"}, "image-unknown"),
        ({"torch": {"version": str(locked.lock.torch), "cuda": "13.0"}}, "torch-differs"),
        ({"torch": torch, "python": "3.9.2"}, "python-differs"),
    ]:
        assert drift(cli, host(**more)).codes()[0] == code
    pin = '{{ version = "{1}", index = "pypi", file = "{0}.whl", sha256 = "' + "0" * 64 + '" }}\n'
    pins = (f"{name} = " + pin.format(name, "2.0") for name in ("numpy", "tqdm"))
    cli.write(cli.file.read_text() + "\n[lock.packages]\n" + "".join(pins))
    reseal(cli.file)
    assert drift(cli, host(packages={"numpy": "2.0"})).code == 0
    ran = drift(cli, host(packages={"numpy": "1.0", "six": "1.0"}, all_packages=True))
    assert (
        ran.json["differences"][0]["message"] == "numpy is 1.0, not 2.0, tqdm is missing, six is not locked"
    )


def test_kubernetes_nodes(cli, locked):
    nodes = [
        node(
            "new",
            gpu_product="NVIDIA-A100-SXM4-40GB-SHARED",
            gpu_count="8",
            cuda_driver__version_full="550.90.07",
        ),
        node("mig", gpu_product="A100-SXM4-40GB-MIG-1g.5gb", gpu_count="56", cuda_driver_major="570"),
        node("low", gpu_product="Tesla-V100-SXM2-16GB", cuda_driver_major="535", cuda_driver_minor="30"),
        node("bare"),
        node("cpu", capacity=0),
    ]
    cli.write(json.dumps({"kind": "List", "items": nodes}), "nodes.json")
    ran = cli("drift", "nodes.json", "--json")
    assert (ran.code, ran.json["hosts"]) == (1, 4)
    by_host = {name: group["codes"] for group in ran.json["groups"] for name in group["hosts"]}
    assert by_host == {"new": [], "mig": [], "low": ["driver-below-floor"], "bare": ["node-unlabelled"]}
    pools = cli("init", "--from", "nodes.json", "--dry-run", "--json").json["pools"]
    assert [(pool["name"], pool["driver"]) for pool in pools] == [("a100", "550.90.07"), ("v100", "535.30")]


@pytest.mark.parametrize(
    "text",
    [
        "host,gpu,driver\nn1,A100,550.54.15\nn2,V100,535.30\nn2,V100,535.30\nTotal,3,\n",
        "Our GPUs, March\n\nHostname;GPU Model;GPUs;Driver Version;queue\n"
        "n1;A100;8;550.54.15;gpu\n;;;;\nn2;V100;4;535,30;gpu",
        'name\tmodel\tdriver\tcompute_cap\n"n1"\t"8x A100"\t"R550"\t8\n"n2"\t"V100"\t"535.30"\t7\n',
        "n1: NVIDIA A100 80GB PCIe, 550.54.15\nn2: Tesla V100-PCIE-16GB, 16384 MiB, 535.30\n",
    ],
)
def test_inventories(cli, locked, text):
    ran = cli("drift", "-", "--json", stdin=text.replace("\n", "\r\n").encode("utf-16"))
    assert (ran.json["hosts"], ran.json["unknown"]) == (2, 0)
    assert [(each["code"], each["hosts"]) for each in ran.json["differences"]] == [
        ("driver-below-floor", ["n2"])
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("host,gpu,driver\nn1,A100,550\nn2,A100,12.4\n", "hosts.txt:3: '12.4' is not a driver"),
        ("host,gpu,driver\nn1,A100,550\nn1,A100,535\n", "hosts.txt:3: n1 is given two drivers"),
        ("host,gpu,driver\nn1,A100,PCIe,550\n", "hosts.txt:2: the row has too many cells"),
        ('{"items": [\n{"metadata"', "hosts.txt:2: not valid JSON"),
        ('{"driver": "550", "gpus": 7}', "gpus"),
        ('{"a":' * 100_000, "nests too deep"),
        ('{"items": []}', "no host"),
    ],
    ids=range(7),
)
def test_bad_input_names_its_place(cli, locked, text, message):
    cli.write(text, "hosts.txt")
    ran = cli("drift", "hosts.txt")
    assert ran.code == 2
    assert message in ran.err


def test_a_folder_uses_each_hosts_newest_and_reports_the_silent(cli, locked):
    cli.write(json.dumps(host(taken="2026-02-01T00:00:00Z")), "all/a.json")
    cli.write(json.dumps(host(driver="470.57.02", taken="2026-01-01T00:00:00Z")), "all/b.json")
    cli.write("", "all/rack2/n2.json")
    cli.write('{"verdict": "unknown", "error": {"message": "no NVIDIA GPU was found"}}', "all/n3.json")
    ran = cli("drift", "all", "--json")
    assert (ran.code, ran.json["hosts"]) == (4, 3)
    assert [(each["code"], each["hosts"]) for each in ran.json["differences"]] == [
        ("host-unread", ["n2", "n3"])
    ]


def test_a_stale_lock_is_refused(cli, locked):
    cli.write(cli.file.read_text().replace('driver = "535.54.03"', 'driver = "550"', 1))
    assert drift(cli, host()).codes() == ["lock-stale"]


@pytest.mark.slow
def test_ten_thousand_hosts_are_judged_by_kind_and_fit_on_a_screen(cli, locked, monkeypatch):
    pick, judged, judge = random.Random(1).choice, [], differences.judge
    monkeypatch.setattr(differences, "judge", lambda *given: judged.append(1) or judge(*given))
    gpus = ["A100", "V100", "T4", "L4", "B200", "P100", "H100", "RTX 4090", "RTX 5000"]
    drivers = ["470.57.02", "525.60.13", "535.54.03", "550.54.15", "570.86.10", "580.65.06", "590.48.01"]
    rows = [f"node-{number:05},{pick(gpus)},{pick(drivers)}" for number in range(10_000)]
    cli.write("\n".join(["host,gpu,driver", *rows]), "hosts.csv")
    lines = cli("drift", "hosts.csv").out.splitlines()
    assert len(judged) <= 2 * len(gpus) * len(drivers)
    assert len(lines) <= 40
    assert max(map(len, lines)) <= 120
    assert "more differences" in lines[-2]
    assert "of 10,000 hosts" in lines[-1]
    assert "node-09999" in cli("drift", "hosts.csv", "--all").out
