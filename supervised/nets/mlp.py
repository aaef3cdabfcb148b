"""The multi-layer perceptron."""

from collections.abc import Sequence

from torch import nn

from supervised.nets.layers import ACTIVATIONS, INITS, NORMS, Activation, Dropout, Init, Norm, Widths


class MLPFeatures(nn.Sequential):
    """Hidden layers alone, each linear, norm, activation, dropout. Maps [N, inputs] to [N, size]."""

    def __init__(
        self,
        inputs: int,
        *,
        hidden: Widths = (128, 128),
        activation: Activation = "relu",
        init: Init = "orthogonal",
        dropout: Dropout = 0,
        norm: Norm = "none",
    ) -> None:
        super().__init__()
        self.size = inputs
        for width in hidden:
            self.append(INITS[init](nn.Linear(self.size, width)))
            if norm != "none":
                self.append(NORMS[norm](width, eps=1e-5))
            self.append(ACTIVATIONS[activation]())
            if dropout:
                self.append(nn.Dropout(dropout))
            self.size = width


class MLP(nn.Sequential):
    """Hidden layers, then a linear one whose initial weights are scaled by `output_gain`."""

    def __init__(
        self,
        inputs: int,
        hidden: Sequence[int],
        outputs: int,
        activation: Activation,
        output_gain: float = 1,
        *,
        init: Init = "orthogonal",
        dropout: float = 0,
        norm: Norm = "none",
    ) -> None:
        body = MLPFeatures(inputs, hidden=tuple(hidden), activation=activation, init=init, dropout=dropout, norm=norm)
        super().__init__(*body, INITS[init](nn.Linear(body.size, outputs), output_gain))
