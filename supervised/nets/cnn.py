"""The Atari network, fitted to its input's size."""

from torch import nn

from supervised.nets.layers import Width, check_size, orthogonal

ATARI_SMALLEST_SIDE = 36
LARGEST_MAP = 12 * 12  # places in the last feature map; beyond this the final layer would dwarf the rest


class CNN(nn.Sequential):
    """Mnih et al. (2015); on images too small for its strides, two 3x3 layers. Maps [N, C, H, W] to [N, size].

    The first layer has `width` channels and the others twice that. `hidden` is the size of the dense layer.
    """

    def __init__(
        self, channels: int, rows: int, columns: int, *, width: Width | None = None, hidden: Width | None = None
    ) -> None:
        large = min(rows, columns) >= ATARI_SMALLEST_SIDE
        width, size = width or (32 if large else 16), hidden or (512 if large else 128)
        # Channels, kernel, stride and padding.
        atari = [(width, 8, 4, 0), (2 * width, 4, 2, 0), (2 * width, 3, 1, 0)]
        plan = atari if large else [(width, 3, 1, 1), (2 * width, 3, 1, 1)]
        layers: list[nn.Module] = []
        while plan or rows * columns > LARGEST_MAP:
            outputs, kernel, stride, padding = plan.pop(0) if plan else (channels, 3, 2, 1)
            layers += [orthogonal(nn.Conv2d(channels, outputs, kernel, stride, padding)), nn.ReLU()]
            channels = outputs
            rows, columns = ((side + 2 * padding - kernel) // stride + 1 for side in (rows, columns))
            check_size(channels * rows * columns, "activations for each image")
        super().__init__(*layers, nn.Flatten(), orthogonal(nn.Linear(channels * rows * columns, size)), nn.ReLU())
        self.size = size
