"""torchvision's RetinaNet on a folder of JPEGs of one size, to JSON lines, tuned for a GPU.

Half precision, channels-last, cuDNN's benchmark mode, and a DataLoader with a process a core that
hands over pinned batches of bytes.
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import nn
from torch.nn.utils import fuse_conv_bn_eval
from torch.utils.data import DataLoader, Dataset
from torchvision.models.resnet import Bottleneck
from untrained import retinanet, rows

from visiontool.core.parallel import allowed_cores

BATCH = 32


class Photos(Dataset):
    def __init__(self, folder: Path) -> None:
        self.paths = sorted(map(str, folder.iterdir()))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[str, np.ndarray]:
        return self.paths[index], np.array(Image.open(self.paths[index]).convert("RGB"))


def fold_batch_norms(network: nn.Module) -> nn.Module:
    for block in [each for each in network.modules() if isinstance(each, Bottleneck)]:
        for n in "123":
            folded = fuse_conv_bn_eval(getattr(block, f"conv{n}"), getattr(block, f"bn{n}"))
            setattr(block, f"conv{n}", folded)
            setattr(block, f"bn{n}", nn.Identity())
    return network


@torch.no_grad()
def main(folder: Path, device: torch.device) -> None:
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = True
    cuda = device.type == "cuda"
    dtype = torch.float16 if cuda else torch.float32  # few CPUs have half precision
    network = fold_batch_norms(retinanet()).to(device, dtype, memory_format=torch.channels_last)
    workers = max(1, allowed_cores() - 1)
    loader = DataLoader(
        Photos(folder),
        BATCH if cuda else 1,
        num_workers=workers,
        pin_memory=cuda,
        prefetch_factor=4,
    )
    for paths, batch in loader:
        pixels = batch.to(device, non_blocking=True).permute(0, 3, 1, 2).to(dtype) / 255
        for path, found in zip(paths, network(list(pixels)), strict=True):
            print(json.dumps({"path": path, "detect": rows(**found)}))
        sys.stdout.flush()


if __name__ == "__main__":
    main(Path(sys.argv[1]), torch.device(sys.argv[2]))
