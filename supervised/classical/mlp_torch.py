"""The torch side of the MLP estimators, apart so that importing them does not load torch."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from scipy import sparse
from torch import Tensor, nn

from runkit.descent import Descent, minibatches
from runkit.hardware import Hardware, seeded, using_threads
from runkit.optimisers import RULES, adam
from runkit.storage import State
from supervised.nets.layers import ACTIVATIONS
from supervised.nets.mlp import MLP

type Rows = np.ndarray | sparse.csr_array

NONLINEARITIES = ACTIVATIONS | {"logistic": nn.Sigmoid, "identity": nn.Identity}
OPTIMISERS = RULES | {"adam": partial(adam, eps=1e-8)}  # the agents' 1e-5 would drown the gradient of a rare word
STEPS_WORTH_COMPILING = 400  # of a small network in ordinary torch, which take about as long as compiling it
WORK_OF_A_STEP = 5e6  # multiply-adds that take as long as torch's overhead on one of those steps
WIDE, THIN = 4000, 0.02  # columns, and the share that is not 0, from which a sparse product beats a compiled dense one
CHUNK_NUMBERS = 2**15  # in the widest layer while predicting, which then stays in the processor's cache

_BUILDING = threading.Lock()  # seeding torch and recording a function both change what all threads share


def network_of(widths: Sequence[int], activation: str) -> MLP:
    """The suite's MLP, with one of its own activations or scikit-learn's two others."""
    network = MLP(widths[0], widths[1:-1], widths[-1], "relu", init="he")
    for i in range(1, len(network), 2):
        network[i] = NONLINEARITIES[activation]()
    return network


def loss_of(outputs: Tensor, targets: Tensor) -> Tensor:
    """Half the mean squared error for numbers, and -ln softmax(z)[y] for the indices of classes."""
    if targets.is_floating_point():
        return (outputs - targets).square().mean() / 2
    return -_logits(outputs).log_softmax(1).gather(1, targets[:, None]).mean()


def _logits(outputs: Tensor) -> Tensor:
    """Two classes have one output, which stands against a fixed 0."""
    return torch.cat([torch.zeros_like(outputs), outputs], 1) if outputs.shape[1] == 1 else outputs


def outputs_of(x: Rows, coefs: list[np.ndarray], intercepts: list[np.ndarray], activation: str) -> np.ndarray:
    """The last layer's outputs, on the CPU and in the precision of `x`, straight from the arrays."""
    weights = [array.astype(x.dtype) for array in coefs]
    biases = [array.astype(x.dtype) for array in intercepts]
    nonlinearity, size = NONLINEARITIES[activation](), max(CHUNK_NUMBERS // max(map(len, biases)), 256)
    outputs = np.empty((x.shape[0], len(biases[-1])), x.dtype)
    with using_threads(1):
        for start in range(0, len(outputs), size):
            z = x[start : start + size] @ weights[0]  # which keeps sparse rows sparse
            z += biases[0]
            for weight, bias in zip(weights[1:], biases[1:], strict=True):
                z = nonlinearity(torch.from_numpy(z)).numpy() @ weight
                z += bias
            outputs[start : start + size] = z
    return outputs


class Training:
    """Minibatch descent on these rows, from these weights. A step depends on no row count, so folds share its code."""

    def __init__(
        self,
        x: Rows,
        targets: np.ndarray,
        state: State,
        activation: str,
        optimiser: str,
        batch_size: int,
        steps: int,
        device: str,
    ) -> None:
        self.x, self.targets, self.batch_size, self.activation = x, targets, batch_size, activation
        work = batch_size * sum(weights.size for weights in state["coefs_"])
        worth_compiling = steps * (1 + work / WORK_OF_A_STEP) >= STEPS_WORTH_COMPILING
        with _BUILDING, torch.inference_mode(False):
            with seeded(0):  # only so that the user's generator is left alone
                self.network = network_of([x.shape[1], *map(len, state["intercepts_"])], activation)
            self.layers = [layer for layer in self.network if isinstance(layer, nn.Linear)]
            for layer, weights, bias in zip(self.layers, state["coefs_"], state["intercepts_"], strict=True):
                layer.weight.data, layer.bias.data = torch.tensor(weights.T.copy()), torch.tensor(bias)
            self.hardware = Hardware.choose(self.network, batch_size, device, None, worth_compiling)
            thin = not isinstance(x, np.ndarray) and x.shape[1] >= WIDE and x.nnz < THIN * x.shape[0] * x.shape[1]
            self.stays_sparse = thin and self.hardware.device.type == "cpu"
            if self.stays_sparse:
                self.hardware = replace(self.hardware, compiled=False, compiles_optimiser=worth_compiling)
            with self.hardware.active():
                self.descent = Descent(self.network.to(self.hardware.device), 0, self.hardware, OPTIMISERS[optimiser])
                if state["moments_"]:
                    self.descent.load_state_dict(state["moments_"])
                parameters = self.descent.weights.parameters
                self.penalised = torch.cat([torch.full_like(part, part.ndim > 1).ravel() for part in parameters])
                self.total = self.penalised.new_zeros(())
                update = self._sparse_step if self.stays_sparse else self._step
                self.step = self.hardware.capture(update, *self._batch(np.arange(batch_size)), 0.0, 0.0)

    @contextmanager
    def active(self) -> Iterator[None]:
        """On the chosen threads, and with gradients even if the caller has turned them off."""
        with self.hardware.active(), torch.inference_mode(False):
            yield

    def _step(self, x: Tensor, targets: Tensor, lr: Tensor, decay: Tensor) -> None:
        """Down the loss plus decay / 2 |W|^2, whose gradient is decay W. Biases go free."""
        loss, weights = loss_of(self.network(x), targets), self.descent.weights
        pull = decay * self.penalised * weights.vector
        penalty = (pull * weights.vector).sum() / 2
        self.descent.descend(weights.gradient(loss) + pull, lr)
        self.total.copy_(self.total + loss.detach() + penalty)

    def _sparse_step(self, places: Tensor, values: Tensor, targets: Tensor, lr: Tensor, decay: Tensor) -> None:
        x = torch.sparse_coo_tensor(places, values, (len(targets), self.x.shape[1]), check_invariants=True)
        self._step(x, targets, lr, decay)

    def epoch(self, rows: np.ndarray, lr: float, alpha: float, rng: np.random.Generator) -> float:
        """One pass over `rows`, and its mean loss."""
        batches = list(minibatches(rows, self.batch_size, 1, rng))
        self.total.zero_()
        for batch in batches:
            self.step(*self._batch(batch), lr, alpha / self.batch_size)
        return float(self.total) / len(batches)

    def loss(self, rows: np.ndarray) -> float:
        """The mean loss on rows that are held out, with no penalty."""
        state = self.state()
        outputs = outputs_of(self.x[rows], state["coefs_"], state["intercepts_"], self.activation)
        return float(loss_of(torch.from_numpy(outputs), torch.from_numpy(self.targets[rows])))

    def state(self) -> State:
        """Copies, under the estimators' names."""
        return {
            "coefs_": [layer.weight.numpy(force=True).T.copy() for layer in self.layers],
            "intercepts_": [layer.bias.numpy(force=True).copy() for layer in self.layers],
            "moments_": self.descent.state_dict(),
        }

    def _batch(self, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        targets = self.targets.take(rows, 0)
        if isinstance(self.x, np.ndarray):
            return self.x.take(rows, 0), targets
        x = self.x[rows].tocoo()
        return (np.array(x.coords, np.int64), x.data, targets) if self.stays_sparse else (x.toarray(), targets)
