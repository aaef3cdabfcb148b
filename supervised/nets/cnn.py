"""A small convolutional network that fits its input's size."""

from torch import nn

from supervised.nets.mlp import orthogonal

ATARI_LAYERS = ((32, 8, 4, 0), (64, 4, 2, 0), (64, 3, 1, 0))  # channels, kernel, stride, padding (Mnih et al., 2015)
ATARI_SMALLEST_SIDE = 36
LARGEST_MAP = 12 * 12  # places in the last feature map; beyond this the final layer would dwarf the rest


class CNN(nn.Sequential):
    """The Atari network; on images too small for its strides, two 3x3 layers. Maps [N, C, H, W] to [N, size]."""

    def __init__(self, channels: int, height: int, width: int) -> None:
        large = min(height, width) >= ATARI_SMALLEST_SIDE
        plan = list(ATARI_LAYERS if large else ((16, 3, 1, 1), (32, 3, 1, 1)))
        layers: list[nn.Module] = []
        while plan or height * width > LARGEST_MAP:
            outputs, kernel, stride, padding = plan.pop(0) if plan else (channels, 3, 2, 1)
            layers += [orthogonal(nn.Conv2d(channels, outputs, kernel, stride, padding)), nn.ReLU()]
            channels = outputs
            height, width = ((side + 2 * padding - kernel) // stride + 1 for side in (height, width))
        size = 512 if large else 128
        super().__init__(*layers, nn.Flatten(), orthogonal(nn.Linear(channels * height * width, size)), nn.ReLU())
        self.size = size
