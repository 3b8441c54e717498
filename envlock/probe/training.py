"""The built-in workload: training steps of a one-block vision transformer."""

from __future__ import annotations

import math
import time
from typing import Any

import torch
from torch.nn import functional

from .commands import measured
from .torch_checks import attend
from .workers import Data

WARM_UP = 5
STEPS = 30
_HEADS = 8
_CLASSES = 16
_RATE = 0.02


def _noise(seed: int, *shape: int) -> Any:
    """Return noise of mean 0 and variance 1, from a formula: torch's generators may change between
    releases.
    """
    index = torch.arange(math.prod(shape), dtype=torch.float64)
    uniform = ((index * 12.9898 + seed * 78.233).sin() * 43758.5453).remainder(1)
    return ((uniform - 0.5) * math.sqrt(12)).float().reshape(shape)


def _loss(weights: list[Any], images: Any, labels: Any) -> Any:
    patches, mix, widen, narrow, head = weights
    tokens = functional.conv2d(images, patches, stride=4).flatten(2).transpose(1, 2)
    batch, length, width = tokens.shape
    mixed = functional.linear(functional.layer_norm(tokens, (width,)), mix)
    query, key, value = mixed.view(batch, length, 3, _HEADS, -1).permute(2, 0, 3, 1, 4)
    tokens = tokens + attend(query, key, value).transpose(1, 2).reshape(batch, length, width)
    hidden = functional.gelu(functional.linear(functional.layer_norm(tokens, (width,)), widen))
    tokens = tokens + functional.linear(hidden, narrow)
    return functional.cross_entropy(functional.linear(tokens.mean(1), head), labels)


def train(device: str) -> Data:
    """Run the built-in training workload.

    On a GPU the step is large enough that its time is the GPU's, not Python's.
    """
    batch, width = (64, 512) if device == "cuda" else (4, 32)
    shapes = [(width, 3, 4, 4), (3 * width, width), (4 * width, width), (width, 4 * width), (_CLASSES, width)]
    weights = [
        (_noise(seed, *shape) / math.sqrt(math.prod(shape[1:]))).to(device).requires_grad_()
        for seed, shape in enumerate(shapes)
    ]
    images = (_noise(8, batch, 3, 64, 64) + _noise(9, batch, 3, 4, 4).repeat(1, 1, 16, 16)).to(device)
    labels = (torch.arange(batch) % _CLASSES).to(device)
    losses = []
    times = []
    for _ in range(WARM_UP + STEPS):
        started = time.perf_counter()
        loss = _loss(weights, images, labels)
        gradients = torch.autograd.grad(loss, weights)
        with torch.no_grad():
            for weight, gradient in zip(weights, gradients):
                weight -= _RATE * gradient
        losses.append(loss.item())  # waits for all that was queued
        times.append(time.perf_counter() - started)
    norm = math.sqrt(sum(float(gradient.double().square().sum()) for gradient in gradients))
    return measured({"first_loss": losses[0], "loss": losses[-1], "grad_norm": norm}, times[WARM_UP:])
