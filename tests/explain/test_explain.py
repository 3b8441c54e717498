import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from envlock.explain.symptoms import read_log
from envlock.workflows import explain as explaining

NO_KERNEL = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
TOO_OLD = "UserWarning: The NVIDIA driver on your system is too old (found version 11040)."
STEP = "2026-01-31 12:00:00,123 INFO step 100 loss=0.25 device=cuda:0\n"
FLEET = """
    [[pools]]
    name = "big"
    gpus = ["A100"]
    driver = "570"
    [torch]
    version = "2.8.0+cu128"
"""


def explained(cli, log, *flags):
    return cli("explain", "-", "--json", *flags, stdin=log)


def ranked(ran):
    return [(cause["code"], cause["confidence"]) for cause in ran.json["causes"]]


@pytest.mark.parametrize(
    ("number", "code"),
    [
        (35, "driver-too-old"),
        (36, "driver-too-old"),
        (100, "no-gpu"),
        (200, "driver-too-old"),
        (209, "gpu-too-new"),
        (222, "ptx-newer-than-driver"),
        (500, "extension-arch-not-covered"),
        (802, "fabric-manager-missing"),
        (803, "driver-library-mismatch"),
        (804, "forward-compat-unsupported"),
    ],
)
def test_an_error_number_alone_is_enough(cli, number, code):
    for form in (
        "CUDA error {}",
        "CUDA error: {}.",
        "cuda runtime error ({}) at THCGeneral.cpp:50",
        "CUDA failure {}: see above",
        "cudaGetDeviceCount returned {}",
        "cuInit(0) call failed with error code {}",
        "CUDA error at bandwidthTest.cu:256 code={}(unknown)",
        "CUresult={}",
    ):
        assert explained(cli, form.format(number)).codes()[:1] == [code], form


@pytest.mark.parametrize(
    "log",
    [
        "",
        b"\x00\xff\xfe\x80" * 50,
        "HTTP Error 500: Internal Server Error\ncurl: (35) SSL connect error\nexit code 100",
        "make: *** [cuda_kernel.o] Error 2\nCUDA available: True, status code 200",
        "CUDA error 2090, cudaMalloc returned 3500",
        "ModuleNotFoundError: No module named 'our_tools'",
        "ERROR: No matching distribution found for requests==99",
        "ImportError: libours.so.1: cannot open shared object file: No such file or directory",
        "ImportError: _ssl.cpython-311-x86_64-linux-gnu.so: undefined symbol: EVP_sha1",
        "NCCL INFO Plugin load returned 2 : libnccl-net.so: cannot open shared object file",
        "Step 1/3 : FROM nvidia/cuda:12.6.3-base-ubuntu24.04\n/bin/sh: 1: python: not found",
        "torch.OutOfMemoryError: CUDA out of memory.\nRuntimeError: cuDNN error: CUDNN_STATUS_INTERNAL_ERROR",
        "NVIDIA-SMI 535.104.05  Driver Version: 535.104.05  CUDA Version: 12.2\n" + STEP * 50,
    ],
)
def test_an_unrelated_log_gives_cannot_tell(cli, log):
    ran = explained(cli, log)
    assert (ran.code, ran.json["verdict"], ran.json["findings"]) == (4, "unknown", [])
    assert cli("explain", stdin=log).out.startswith("cannot tell")


UNKNOWN_WORDING = "step 7 done\nacme: FATAL: libcusparse.so.11 could not be mapped\n"


def test_an_unknown_message_about_cuda_gets_guesses_and_no_verdict(cli):
    ran = explained(cli, UNKNOWN_WORDING)
    assert (ran.code, ran.json["verdict"]) == (4, "unknown")
    first = ran.json["causes"][0]
    assert (first["code"], first["confidence"], first["line"]) == ("package-cuda-mismatch", "possible", 2)
    assert cli("explain", stdin=UNKNOWN_WORDING).out.startswith("cannot tell")


def test_a_known_message_leaves_no_room_for_guesses(cli):
    assert explained(cli, UNKNOWN_WORDING + "CUDA out of memory.").codes() == []
    assert explained(cli, UNKNOWN_WORDING + "RuntimeError: Numpy is not available").codes() == [
        "numpy-too-new"
    ]


def test_a_guess_that_the_rules_confirm_is_a_cause(cli):
    log = "acme: FATAL: this GPU (sm_120) is too new for us"
    assert explained(cli, log).code == 4
    ran = cli("explain", log, "--gpu", "RTX 5090", "--torch", "2.5.1", "--json")
    assert (ran.code, ran.json["causes"][0]["confidence"], ran.codes()[0]) == (1, "confirmed", "gpu-too-new")


def test_the_root_cause_comes_before_its_consequences_and_settles_them(cli):
    log = (
        "Failed to load image Python extension: libjpeg.so.9\n"
        f"ncclUnhandledCudaError: Call to CUDA function failed.\n{STEP * 40}"
        "Tesla P100 with CUDA capability sm_60 is not compatible with the current PyTorch installation.\n"
        f"{NO_KERNEL}\n"
    )
    ran = explained(cli, log)
    assert ranked(ran)[0] == ("gpu-dropped", "likely")
    assert ran.json["causes"][0]["line"] == 43
    assert "extension-arch-not-covered" not in ran.codes("error")
    assert ran.codes().index("companion-mismatch") > 0


@pytest.mark.parametrize(
    ("gpu", "torch", "first"),
    [
        ("V100", "2.11.0+cu128", ("gpu-dropped", "confirmed")),
        ("RTX 5090", "2.6.0+cu124", ("gpu-too-new", "confirmed")),
        ("H100", "2.8.0+cu128", ("extension-arch-not-covered", "likely")),
    ],
)
def test_flags_a_snapshot_or_the_log_itself_decide_between_causes(cli, gpu, torch, first):
    assert ranked(explained(cli, NO_KERNEL, "--gpu", gpu, "--torch", torch))[0] == first
    pasted = (
        f"PyTorch version: {torch}\nIs debug build: False\nCUDA used to build PyTorch: 12.{torch[-1]}\n"
        f"GPU models and configuration: GPU 0: NVIDIA {gpu}\nNvidia driver version: 570.86.15\n"
    )
    assert ranked(explained(cli, NO_KERNEL, "--snapshot", cli.write(pasted, "host.txt")))[0] == first
    ran = explained(cli, pasted + NO_KERNEL)
    assert ranked(ran)[0] == first
    assert {part["origin"] for part in ran.json["given"]} == {"log"}


def test_a_confirmed_cause_has_a_fix_that_passes_check(cli):
    fix = explained(cli, NO_KERNEL, "--gpu", "V100", "--torch", "2.11.0+cu128").json["findings"][0]["fix"]
    assert "2.11.0+cu126" in fix
    assert cli("check", "--gpu", "V100", "--torch", "2.11.0+cu126").code == 0


def test_the_lock_decides_unless_the_log_or_a_flag_says_otherwise(cli):
    cli.write(FLEET)
    assert cli("solve", "--stack-only").code == 0
    assert ranked(explained(cli, NO_KERNEL)) == [
        ("extension-arch-not-covered", "likely"),
        ("gpu-too-new", "unlikely"),
        ("gpu-dropped", "unlikely"),
    ]
    assert ranked(explained(cli, f"GPU 0: Tesla P100-PCIE-16GB\n{NO_KERNEL}"))[0] == (
        "gpu-dropped",
        "confirmed",
    )
    assert ranked(explained(cli, NO_KERNEL, "--no-lock"))[0] == ("gpu-too-new", "likely")
    assert ranked(explained(cli, TOO_OLD)) == [("driver-too-old", "likely")]
    assert ranked(explained(cli, TOO_OLD, "--driver", "470")) == [("driver-too-old", "confirmed")]


def test_an_unknown_gpu_or_two_drivers_in_the_log_clear_nothing(cli):
    ran = explained(cli, NO_KERNEL, "--gpu", "Z9000", "--torch", "2.8.0")
    assert "unlikely" not in dict(ranked(ran)).values()
    ran = explained(cli, f"Driver Version: 470.57.02\nDriver Version: 570.86.15\n{TOO_OLD}")
    assert ran.json["given"] == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "latin-1"])
def test_any_encoding_and_colour_is_read(cli, encoding):
    log = "d\xe9but\r\n\x1b[31mCUDA error: \x1b[1mno kernel\x1b[0m image is available\x07\r\n".encode(
        encoding
    )
    (cli.folder / "my run.log").write_bytes(log)
    cause = cli("explain", "my run.log", "--json").json["causes"][0]
    assert (cause["line"], cause["evidence"]) == (2, "CUDA error: no kernel image is available")


def test_a_json_log_is_read(cli):
    line = json.dumps({"log": "A module that was compiled using\nNumPy 1.x cannot\n", "stream": "stderr"})
    assert explained(cli, line).codes() == ["numpy-too-new"]


def test_a_message_across_two_chunks_of_a_large_log_is_found_at_its_line(cli):
    lines = (2**21 - 60) // len(STEP)
    log = (STEP * lines).ljust(2**21 - 40) + TOO_OLD + "\n" + STEP * 1000
    (cause,) = explained(cli, log).json["causes"]
    assert (cause["code"], cause["line"]) == ("driver-too-old", lines + 1)


def test_the_message_can_be_the_argument_and_the_output_says_what_to_do(cli):
    out = cli("explain", TOO_OLD).out
    assert "line 1: UserWarning" in out
    assert "[driver: driver-too-old]" in out
    assert "look at: the driver in `nvidia-smi`" in out
    assert "fix: upgrade the driver" in out
    assert cli("explain", "cudaErrorSystemNotReady").code == cli("explain", "804").code == 1


def test_credentials_in_the_log_are_not_shown(cli):
    for padding in range(0, 130, 7):
        url = f"{'x' * padding} https://me:hunter2@index.example/simple"
        assert (
            "hunter2" not in cli("explain", stdin=f"{url} No matching distribution found for torch {url}").out
        )


def test_bad_input_is_refused_with_its_cause(cli, monkeypatch):
    monkeypatch.setattr(explaining, "MAX_BYTES", 1000)
    big = cli.write(STEP * 100, "big.log")
    for ran, cause in (
        (cli("explain", "gone.log"), "No such file"),
        (cli("explain", "."), "Is a directory"),
        (cli("explain", big), "larger than the limit"),
        (cli("explain", "-", stdin=STEP * 100), "larger than the limit"),
        (cli("explain", "-", stdin=gzip.compress(b"log")), "compressed"),
        (cli("explain", TOO_OLD, "-f", "other.toml"), "no such file"),
        (cli("explain", TOO_OLD, "--driver", "12.2"), "not a driver version"),
    ):
        assert (ran.code, cause in ran.err) == (2, True), ran


def test_a_team_can_add_a_wording_and_is_told_of_a_bad_one(cli):
    table = ".envlock/catalog/error_wordings.csv"
    cli.write("symptom,wording\ntorch-driver-old,launcher: {node|host} # needs a new driver\n", table)
    assert explained(cli, "Launcher: node 17 needs a new driver").codes() == ["driver-too-old"]
    cli.write("symptom,wording\ntorch-driver-odl,anything\n", table)
    assert 'did you mean "torch-driver-old"' in cli("explain", "-", stdin="x").err


PIECES = [
    NO_KERNEL,
    "\n",
    "\r",
    "\x1b[",
    "[rank0]: ",
    "\\n",
    "CUDA error ",
    "804",
    "\u2502",
    "GeForce ",
    "sm_",
]


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8), max_size=12).map("".join))
def test_any_text_gives_printable_evidence_at_a_real_line(facts, log):
    sightings, clues = read_log([log], facts)
    clues.hosts(facts)
    assert all(each.text.isprintable() and 1 <= each.line <= log.count("\n") + 1 for each in sightings)
