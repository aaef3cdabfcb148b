"""A policy's greedy `act` as an ONNX model, and the check that ONNX Runtime agrees with `predict`."""

import copy
import io
import logging
import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read once, as ONNX Runtime loads

import numpy as np
import onnx
import onnxruntime
import torch
from gymnasium import spaces
from gymnasium.vector.utils import batch_space
from onnxscript import optimizer
from torch import Tensor, nn

from agents.core.encoders import PCA
from agents.core.inputs import as_inputs, as_memory, blank_memory
from agents.core.neural import NeuralPolicy
from runkit.errors import UserError

OPSET = 20
LARGEST_MODEL = 2**31 - 2**24  # bytes of weights: one ONNX file holds 2 GiB, with its graph
CHECKED_BATCHES, CHECKED_STEPS = (1, 7), 8
TOLERANCE = 1e-3  # of a number's scale: two libraries add in different orders

Feed = dict[str, np.ndarray]  # a model's inputs by name, in the order of the policy's own


class Greedy(nn.Module):
    """`act` without noise, from and to the types of the environment's spaces."""

    def __init__(self, policy: NeuralPolicy) -> None:
        super().__init__()
        self.policy, self.noise = policy, torch.from_numpy(policy.noise(None, 1))
        self.types = [torch.from_numpy(part).dtype for part in policy.observations.zeros(0)]
        actions = policy.actions
        self.low, self.high = torch.tensor(actions.low), torch.tensor(actions.high)
        self.action_type = torch.from_numpy(np.zeros(0, actions.space.dtype)).dtype

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        obs = [part.to(dtype) for part, dtype in zip(inputs, self.types, strict=False)]
        rows, *state = self.policy.act(self.noise, *obs, *inputs[len(obs) :])
        actions = self.policy.actions
        inside = rows + self.low if actions.sizes else rows.double().clamp(self.low.double(), self.high.double())
        return inside.to(self.action_type).reshape(-1, *actions.space.shape), *state


def convert(policy: NeuralPolicy, masked: bool, metadata: dict[str, str]) -> bytes:
    if (size := sum(weights.nbytes for weights in policy.state_dict().values())) > LARGEST_MODEL:
        raise UserError(f"The policy's weights take {size / 2**30:.1f} GiB, and one ONNX file holds less than 2.")
    example = sample_feed(policy, masked, 3, np.random.default_rng(0))  # torch takes sizes 0 and 1 for fixed ones
    tensors = tuple(torch.from_numpy(array) for array in example.values())
    shapes = (({0: torch.export.Dim("batch")},) * len(tensors),)
    try:
        with _quiet():
            traced = torch.export.export(Greedy(policy).eval(), tensors, dynamic_shapes=shapes, strict=False)
            # Its optimiser would drop the 1e-8 that is added to a variance, as "adding zero".
            program: Any = torch.onnx.export(
                traced,
                input_names=list(example),
                output_names=["action", "next_state"][: 1 + bool(policy.state_size)],
                opset_version=OPSET,
                optimize=False,
                verbose=False,
            )
            optimizer.fold_constants(program.model, onnx_shape_inference=True)
            optimizer.remove_unused_nodes(program.model)
    except RuntimeError as error:
        if policy.encoder.own is None:
            raise
        raise UserError(
            "torch cannot export your encoder; its reason is above. `forward` must take a batch of any size "
            "(write x.shape[0], not len(x)), stay in torch, and not branch on a tensor's values."
        ) from error
    model = program.model_proto
    _strip_notes(model)
    for value in (*model.graph.input, *model.graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    del model.graph.value_info[:]  # which has torch's name for that size
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()


def check(model: bytes, policy: NeuralPolicy, masked: bool) -> int:
    """Raises unless the model acts as `predict` does, each with a memory of its own. Returns the rows compared."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    rng = np.random.default_rng(0)
    for count in CHECKED_BATCHES:
        state = None
        ours: list[np.ndarray] = []  # the model's state, if it has one
        for _ in range(CHECKED_STEPS):
            feed = sample_feed(policy, masked, count, rng)
            if ours:
                feed |= {"episode_start": rng.random(count) < 0.2, "state": ours[0]}
            actions, *ours = session.run(None, feed)
            obs = _as_observation(policy, feed)
            first, mask = feed.get("episode_start"), feed.get("action_mask")
            inputs = as_inputs(policy.observations, policy.actions, obs, mask)[0]
            inputs += as_memory(count, policy.state_size, state, first)
            wanted, state = policy.predict(obs, state, first, deterministic=True, action_masks=mask)
            remembers = not ours or np.allclose(ours[0], state, TOLERANCE, TOLERANCE)
            if not (remembers and _same_actions(policy, inputs, actions, wanted)):
                raise UserError(
                    f"In ONNX Runtime the model's {'actions' if remembers else 'memory'} and the policy's differ, so "
                    "nothing was written. An encoder of your own must draw no random numbers and keep no state."
                )
    return sum(CHECKED_BATCHES) * CHECKED_STEPS


def signature(model: bytes) -> list[dict[str, tuple[np.dtype, tuple[int | str, ...]]]]:
    """The type and shape of each input, and of each output."""

    def described(tensor: Any) -> tuple[np.dtype, tuple[int | str, ...]]:
        shape = tuple(size.dim_param or size.dim_value for size in tensor.shape.dim)
        return onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type), shape

    graph = onnx.load_from_string(model).graph
    return [{value.name: described(value.type.tensor_type) for value in side} for side in (graph.input, graph.output)]


def sample_feed(policy: NeuralPolicy, masked: bool, count: int, rng: np.random.Generator) -> Feed:
    """Random observations and masks, at the start of an episode."""
    parts = policy.observations.parts
    names = [".".join(map(str, ("observation", *part.path))) for part in parts]
    if len(set(names)) < len(names):  # keys may hold dots themselves
        names = [part.name for part in parts]
    feed = {name: _sample_part(policy, i, count, rng) for i, name in enumerate(names)}
    if masked:
        draws = [rng.random((count, size)) for size in policy.actions.sizes]
        feed["action_mask"] = np.concatenate([draw >= draw.max(1, keepdims=True) / 2 for draw in draws], 1)
    return feed | dict(zip(("episode_start", "state"), blank_memory(count, policy.state_size), strict=False))


def _sample_part(policy: NeuralPolicy, index: int, count: int, rng: np.random.Generator) -> np.ndarray:
    part = policy.observations.parts[index]
    if part.kind != "vector" or not isinstance(part.space, spaces.Box):
        batch = batch_space(copy.deepcopy(part.space), count)
        batch.seed(int(rng.integers(2**31)))
        return batch.sample().astype(part.space.dtype)
    # Bounds say little about a vector, and far from what training met every number would be clipped alike.
    draws = rng.standard_normal((count, part.space.low.size))
    if normaliser := policy.encoder.normalisers.get(index):
        draws = normaliser.mean.numpy() + normaliser.variance.sqrt().numpy() * draws
    elif pca := getattr(policy.encoder.parts[index], PCA, None):
        spread = 1 / np.where(pca.gain > 0, pca.gain, 1) / np.sqrt(pca.inputs)
        draws = pca.mean.numpy() + spread * draws.reshape(-1, pca.inputs)
    return draws.reshape(count, *part.shape).clip(part.space.low, part.space.high).astype(part.space.dtype)


def _as_observation(policy: NeuralPolicy, feed: Feed) -> Any:
    """Nested dicts, in which each part lies at its path."""
    root: dict[Any, Any] = {}
    for part, array in zip(policy.observations.parts, feed.values(), strict=False):
        branch, (*parents, last) = root, (None, *part.path)
        for key in parents:
            branch = branch.setdefault(key, {})
        branch[last] = array
    return root[None]


def _same_actions(policy: NeuralPolicy, inputs: tuple[np.ndarray, ...], given: np.ndarray, wanted: np.ndarray) -> bool:
    """But for rounding, which may also tip a choice between options that are all but equal."""
    if (given.shape, given.dtype) != (wanted.shape, wanted.dtype):
        return False
    given, wanted = given.reshape(len(given), -1), wanted.reshape(len(given), -1)
    for row in np.flatnonzero((given != wanted).any(1)):
        decision = policy.decide(tuple(array[row : row + 1] for array in inputs), None)
        if policy.actions.sizes:
            scores = np.asarray(decision.action_values)[None] if decision.parameters is None else decision.parameters
            choices = np.stack([given[row], wanted[row]], 1) - policy.actions.low[:, None]
            taken, best = np.take_along_axis(scores, choices.astype(np.int64), 1).T
            close = np.allclose(taken, best, rtol=1e-5, atol=1e-6)
        else:
            close = np.allclose(
                given[row], wanted[row], TOLERANCE, TOLERANCE * policy.get_buffer("head.radius").numpy()
            )
        if not close:
            return False
    return True


def _strip_notes(message: Any) -> None:
    """torch notes on each node the stack trace that made it, with this machine's paths."""
    for field, value in message.ListFields():
        if field.name in ("metadata_props", "doc_string"):
            message.ClearField(field.name)
        elif field.message_type:
            for inner in value if field.is_repeated else [value]:
                _strip_notes(inner)


@contextmanager
def _quiet() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
