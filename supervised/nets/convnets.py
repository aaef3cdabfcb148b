"""LeNet, AlexNet and VGG: convolutions and pooling, then dense layers. Each maps [N, C, H, W] to [N, size]."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from supervised.nets.fitting import PHOTO_MAP, SCREEN_MAP, Stack, Stages, by_size, is_photo, pair
from supervised.nets.layers import ACTIVATIONS, Activation, Depth, Dropout, Width, Widths
from supervised.nets.mlp import MLPFeatures

LANES = 8  # floats that a processor works on at once


class LeNet(nn.Sequential):
    """LeNet-5 (LeCun et al., 1998) at 32x32 and 28x28, in today's form: ReLU, max pooling and full connections."""

    def __init__(
        self,
        channels: int,
        rows: int,
        columns: int,
        *,
        width: Width = 6,
        hidden: Widths = (120, 84),
        activation: Activation = "relu",
    ) -> None:
        stack = Stack(channels, rows, columns)
        stride = stack.stride_to(SCREEN_MAP)
        stack.conv(width, (2 * s + 3 for s in stride), stride, padded=(rows, columns) != (32, 32))
        stack.layers.append(ACTIVATIONS[activation]())
        stack.pool()
        stack.conv(width * 8 // 3, 5, padded=min(stack.sides) < 14)
        stack.layers.append(ACTIVATIONS[activation]())
        stack.pool()
        dense = MLPFeatures(stack.size, hidden=hidden, activation=activation, init="he")
        super().__init__(*stack.layers, nn.Flatten(), *dense)
        self.size = dense.size

    def forward(self, x: Tensor) -> Tensor:
        """In training, two changes that alter no result make it quicker."""
        if not (self.training and torch.is_grad_enabled()):
            return super().forward(x)
        layers = list(self)
        for i in range(1, len(layers)):
            if isinstance(layers[i - 1], nn.ReLU) and isinstance(layers[i], nn.MaxPool2d):
                layers[i - 1 : i + 1] = layers[i], layers[i - 1]  # max(relu(x)) = relu(max(x)), on a quarter as many
        for layer in layers:
            if isinstance(layer, nn.Conv2d) and layer.bias is not None and x.is_cpu:
                # The first layer gives empty channels too, to fill the lanes, and the second gives them no weight.
                taken, spare = (
                    (0, -layer.out_channels % LANES) if layer is layers[0] else (-layer.in_channels % LANES, 0)
                )
                weight = F.pad(layer.weight, (0, 0, 0, 0, 0, taken, 0, spare))
                x = F.conv2d(x, weight, F.pad(layer.bias, (0, spare)), layer.stride, layer.padding)
            else:
                x = layer(x)
        return x


class AlexNet(nn.Sequential):
    """The one-tower AlexNet (Krizhevsky, 2014) at 224x224. `depth` counts its 3x3 layers."""

    def __init__(
        self,
        channels: int,
        rows: int,
        columns: int,
        *,
        width: Width | None = None,
        depth: Depth | None = None,
        hidden: Widths | None = None,
        dropout: Dropout = 0.5,
    ) -> None:
        width = width or by_size(rows, columns, board=8, screen=8, photo=64)
        depth = depth or by_size(rows, columns, board=1, screen=3, photo=3)
        hidden = hidden or by_size(rows, columns, board=(128, 128), screen=(256, 256), photo=(4096, 4096))
        stack = Stack(channels, rows, columns)
        if is_photo(rows, columns):
            stride = pair(4 * s for s in stack.stride_to(PHOTO_MAP))
            stack.conv(width, (3 * s - 1 for s in stride), stride, padded=False)
        else:
            stack.entry(width)
        stack.layers.append(nn.ReLU())
        stack.pool(3)
        stack.conv(3 * width, 5)
        stack.layers.append(nn.ReLU())
        stack.pool(3)
        for layer in range(depth):
            stack.conv((4 if layer else 6) * width, 3)
            stack.layers.append(nn.ReLU())
        stack.pool(3)
        dense = MLPFeatures(stack.size, hidden=hidden, init="he", dropout=dropout)
        super().__init__(*stack.layers, nn.Flatten(), *dense)
        self.size = dense.size


class VGG(nn.Sequential):
    """VGG-16 (Simonyan and Zisserman, 2015) at 224x224. `stages` counts the 3x3 layers before each pooling."""

    def __init__(
        self,
        channels: int,
        rows: int,
        columns: int,
        *,
        width: Width | None = None,
        stages: Stages | None = None,
        hidden: Widths | None = None,
        dropout: Dropout = 0.5,
    ) -> None:
        width = width or by_size(rows, columns, board=16, screen=16, photo=64)
        stages = stages or by_size(rows, columns, board=(2,), screen=(1, 1, 2), photo=(2, 2, 3, 3, 3))
        hidden = hidden or by_size(rows, columns, board=(128, 128), screen=(256, 256), photo=(4096, 4096))
        stack = Stack(channels, rows, columns)
        for stage, layers in enumerate(stages):
            for _ in range(layers):
                if stack.layers:
                    stack.conv(width * min(2**stage, 8), 3)
                else:
                    stack.entry(width, PHOTO_MAP if is_photo(rows, columns) else SCREEN_MAP)
                stack.layers.append(nn.ReLU())
            stack.pool()
        dense = MLPFeatures(stack.size, hidden=hidden, init="he", dropout=dropout)
        super().__init__(*stack.layers, nn.Flatten(), *dense)
        self.size = dense.size
