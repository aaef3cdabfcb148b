"""A user's own module as an encoder."""

import copy
from typing import Any

from gymnasium import spaces
from torch import Tensor, nn
from torch.utils._pytree import tree_map

from runkit.errors import UserError


def adopted(module: nn.Module) -> nn.Module:
    """A copy whose weights can be laid in one vector."""
    own = copy.deepcopy(module).cpu()
    for parameter in own.parameters():
        parameter.data = parameter.data.contiguous()
    return own


def let_recurrent_layers_learn(own: nn.Module) -> None:
    """cuDNN gives no gradient for them in eval mode. Without dropout, the two modes compute the same."""
    for layer in own.modules():
        if isinstance(layer, nn.RNNBase):
            layer.training, layer.dropout = True, 0.0


def nested(space: spaces.Space, leaves: list[Tensor]) -> Any:
    """Dicts and tuples shaped like the space, which use up the leaves. Each is laid out so that `view` works."""
    if isinstance(space, spaces.Dict):
        return {key: nested(inner, leaves) for key, inner in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nested(inner, leaves) for inner in space)
    return leaves.pop(0).contiguous()


def check_gives_features(own: nn.Module, pair: Any) -> None:
    """Try it on a batch of two."""
    shapes = tree_map(lambda leaf: list(leaf.shape), pair)
    try:
        features = own(pair)
    except Exception as error:
        error.add_note(f"The encoder was given a batch of 2 observations, as float tensors of shape {shapes}.")
        raise
    if not (isinstance(features, Tensor) and features.ndim == 2 and len(features) == 2):
        found = f"shape {list(features.shape)}" if isinstance(features, Tensor) else f"a {type(features).__name__}"
        raise UserError(
            f"An encoder must give one tensor with a row of features for each observation. Given {shapes}, yours gave "
            f"{found}. Does it need nn.Flatten()?"
        )
