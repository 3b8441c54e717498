"""A training run with a DataLoader's workers and torch.compile. It writes model.pt.

usage: train.py DATASET, a file of float32 rows of 1024 numbers
"""

import sys
from pathlib import Path

import torch
from torch.utils.data import DataLoader, TensorDataset

torch.manual_seed(0)
inputs = torch.frombuffer(bytearray(Path(sys.argv[1]).read_bytes()), dtype=torch.float32).view(-1, 1024)
loader = DataLoader(TensorDataset(inputs, inputs[:, :1] * 3), batch_size=512, num_workers=2)
model = torch.nn.Linear(1024, 1).cuda()
optimizer = torch.optim.SGD(model.parameters(), lr=0.2)


@torch.compile
def loss_of(batch: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return (model(batch) - targets).square().mean()


losses = []
for _ in range(3):
    for batch, targets in loader:
        optimizer.zero_grad()
        loss = loss_of(batch.cuda(), targets.cuda())
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
assert losses[-1] < losses[0] / 10, losses
torch.save(model.state_dict(), "model.pt")
print(f"trained: loss {losses[0]:.3f} to {losses[-1]:.3f}")
