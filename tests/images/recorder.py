"""A model that keeps each batch it is given, for a test to look at. It can pause, to be slower than its data."""

import time

import torch


class Recorder(torch.nn.Module):
    def __init__(self, file: str, pause: float):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(1))
        self.file, self.pause = file, pause

    def batch(self, items: int, device: str) -> tuple[torch.Tensor, torch.Tensor]:
        return torch.zeros(items, 3, 16, 16, device=device), torch.zeros(items, dtype=torch.long, device=device)

    def forward(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        with open(self.file, "ab") as file:
            file.write(torch.cat([labels[:, None], images.flatten(1)], 1).float().cpu().numpy().tobytes())
        time.sleep(self.pause)
        return (self.weight * images.mean()).square().sum()
