"""What people first write with the packages of the `complete_image` scenario."""

import cupy
import lightning
import torch
import torchvision
import transformers
from mpi4py import MPI
from torch.utils.data import DataLoader, TensorDataset


class Regression(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch: list[torch.Tensor], _: int) -> torch.Tensor:
        return (self.layer(batch[0]) - batch[1]).square().mean()

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.AdamW(self.parameters())


assert MPI.COMM_WORLD.allreduce(1) == 1
assert int(cupy.arange(5).sum()) == 10
ones = torch.ones(64, device="cuda")
assert torch.compile(lambda x: (x * 2 + 1).sum())(ones).item() == 192
boxes = torch.tensor([[0.0, 0, 2, 2], [0, 0, 2, 2]], device="cuda")
assert len(torchvision.ops.nms(boxes, torch.tensor([0.9, 0.8], device="cuda"), 0.5)) == 1
config = transformers.BertConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2)
transformers.BertModel(config).cuda()(torch.ones(1, 4, dtype=torch.long, device="cuda"))

loader = DataLoader(TensorDataset(torch.randn(64, 8), torch.randn(64, 1)), batch_size=8, num_workers=2)
trainer = lightning.Trainer(
    accelerator="gpu", max_epochs=1, logger=False, enable_checkpointing=False, enable_progress_bar=False
)
trainer.fit(Regression(), loader)
assert trainer.global_step == 8
print("all first lines ran")
