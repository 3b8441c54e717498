"""An all-reduce with a process for each visible GPU."""

from __future__ import annotations

import multiprocessing
import os
import re
import tempfile
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from .workers import Data, Failed, ending


def all_reduce(device: str, ranks: int) -> Data:
    """Check an all-reduce over several processes.

    This process has not started CUDA, so it can fork the ranks. NCCL's log tells the transport.
    """
    forking = multiprocessing.get_context("fork")
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(NCCL_DEBUG="INFO", NCCL_DEBUG_FILE=f"{folder}/nccl.%p")
        others = [
            forking.Process(target=_reduce, args=(device, rank, ranks, folder)) for rank in range(1, ranks)
        ]
        for process in others:
            process.start()
        _reduce(device, 0, ranks, folder)
        for process in others:
            process.join()
            if process.exitcode:
                raise Failed(f"a rank ended with {ending(process.exitcode)}")
        log = "".join(path.read_text(errors="replace") for path in Path(folder).glob("nccl.*"))

    version = ".".join(map(str, torch.cuda.nccl.version()[:3])) if device == "cuda" else None
    return {
        "detail": f"exact over {ranks} rank{'s' if ranks > 1 else ''}{transport_in(log)}",
        "nccl": version,
    }


def transport_in(log: str) -> str:
    between = sorted(set(re.findall(r" via (P2P|SHM|NET)", log)))
    network = re.search(r"Using network (\w+)", log)
    words = [f"by {' and '.join(between)}"] if between else []
    words += [f"between hosts NCCL would use {network[1]}"] if network else []
    return "".join(f"; {each}" for each in words)


def _reduce(device: str, rank: int, ranks: int, folder: str) -> None:
    """Run one rank of the all-reduce.

    Over one rank a sum moves nothing, so a gather, which must copy, follows it.
    """
    if device == "cuda":
        torch.cuda.set_device(rank)
    store: Any = dist.FileStore(f"{folder}/store", ranks)
    dist.init_process_group("nccl" if device == "cuda" else "gloo", store=store, rank=rank, world_size=ranks)

    values = torch.arange(4096, dtype=torch.float32)
    total = (values * (rank + 1)).to(device)
    gathered = [torch.zeros_like(total) for _ in range(ranks)]
    dist.all_reduce(total)
    dist.all_gather(gathered, total)
    wanted = values * sum(range(1, ranks + 1))
    if not all(torch.equal(each.cpu(), wanted) for each in gathered):
        raise Failed("an all-reduce gave a wrong sum", wrong=True)
