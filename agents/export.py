"""Write a trained policy as an ONNX file, which runs without Palaestra or torch."""

import copy
import json
import os
import sys
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import tyro

from agents.core.acting import BasePolicy
from agents.core.agent import Agent
from agents.core.loading import load_policy, load_task, plays_board_game
from envs.preprocessing import Preprocessing
from envs.spaces import Part, space_to_json
from runkit import cli, runs
from runkit.errors import UserError
from runkit.storage import write_atomically

if TYPE_CHECKING:
    from torch.nn import Module

    from agents.core.neural import NeuralPolicy

Signature = dict[str, tuple[np.dtype, tuple[int | str, ...]]]  # a type and a shape for each name

NONE, UNKNOWN = "none", "unknown"  # of preprocessing


@dataclass(frozen=True, kw_only=True)
class Config:
    # A run folder. Default: the latest under ./runs.
    run: Annotated[str | None, tyro.conf.Positional, tyro.conf.arg(metavar="[RUN]")] = None
    onnx: Annotated[str, tyro.conf.arg(metavar="FILE")]  # The file to write.
    # Give the model an action_mask input, or none. Default: as the run was trained.
    action_mask: tyro.conf.DisallowNone[bool | None] = None
    overwrite: bool = False  # Replace the file if it exists.


@dataclass(frozen=True)
class Exported:
    """What `export_onnx` wrote. Printed, it says how to use the file."""

    file: Path
    size: int  # in bytes
    inputs: Signature
    outputs: Signature
    parts: tuple[Part, ...]  # of the observation, which are the first inputs
    preprocessing: str  # what the caller must do to observations first
    checked: int  # observations on which the model agreed with `predict`

    def __str__(self) -> str:
        lines = [
            f"Wrote {self.file} ({self.size / 1000:,.0f} kB). "
            f"In ONNX Runtime it agrees with predict on {self.checked} sampled observations."
        ]
        width = max(map(len, self.inputs | self.outputs))
        for title, values in (("input", self.inputs), ("output", self.outputs)):
            for name, (dtype, shape) in values.items():
                lines.append(f"  {title:<8}{name:<{width}}  {dtype.name:<8}[{', '.join(map(str, shape))}]")
        if self.preprocessing not in (NONE, UNKNOWN):
            lines.append(f"Not in the model, so do it to observations first: {self.preprocessing}. See docs/export.md.")
        return "\n".join([*lines, "", self.usage()])

    def usage(self) -> str:
        """Python that acts on one observation, `obs`."""
        feed = {
            name: f"np.array([{part.name.replace('observation', 'obs', 1)}], np.{self.inputs[name][0].name})"
            for name, part in zip(self.inputs, self.parts, strict=False)
        }
        setup = [
            "import os",
            'os.environ["ORT_DISABLE_TELEMETRY"] = "1"',
            "import numpy as np, onnxruntime",
            f"session = onnxruntime.InferenceSession({str(self.file)!r})",
        ]
        if "action_mask" in self.inputs:
            feed["action_mask"] = "np.array([mask], bool)"
        if "state" in self.inputs:
            setup.append(f"state = np.zeros((1, {self.inputs['state'][1][1]}), np.float32)")
            feed |= {"episode_start": "np.array([episode_start])", "state": "state"}
        entries = [f"    {name!r}: {value}," for name, value in feed.items()]
        results = "actions, state" if "state" in self.inputs else "(actions,)"
        step = [f"{results} = session.run(None, {{", *entries, "})", "action = actions[0]"]
        return "\n".join([*setup, "# At each step:", *step])


def export_onnx(
    source: str | Path | BasePolicy | Agent,
    file: str | Path,
    *,
    encoder: Module | None = None,
    action_mask: bool | None = None,
    overwrite: bool = False,
) -> Exported:
    """Write the greedy policy of a run folder, an agent or a policy, once ONNX Runtime has agreed with `predict`.

    `encoder` goes with a run folder, as in `agents.load`. `action_mask` gives the model that input, or none; by default
    it has one if the policy was trained with masks.
    """
    if not all(map(find_spec, ("onnx", "onnxruntime", "onnxscript"))):
        raise UserError("""Exporting needs the onnx extra: pip install ".[onnx]" in Palaestra's folder.""")
    file = Path(file).expanduser()
    _check_free(file, overwrite)
    folder = Path(source).expanduser() if isinstance(source, str | Path) else None
    if encoder is not None and folder is None:
        raise UserError("`encoder` goes with a run folder. A policy or an agent already has its own.")
    opened, preprocessing = _open(folder or source, encoder)
    policy = _network_of(opened)
    masked = _trained_with_masks(policy, folder) if action_mask is None else action_mask
    if masked and not policy.actions.sizes:
        raise UserError(f"Actions in {policy.actions.space} are continuous, so they take no action mask.")

    from agents.core import onnx_model

    metadata = {
        "observation_space": json.dumps(space_to_json(policy.observations.space)),
        "action_space": json.dumps(space_to_json(policy.actions.space)),
        "preprocessing": preprocessing,
        "versions": json.dumps(runs.versions("onnx", "onnxscript")),
    }
    model = onnx_model.convert(policy, masked, metadata)
    checked = onnx_model.check(model, policy, masked)
    _check_free(file, overwrite)  # again, as that took seconds
    write_atomically(file, model)
    inputs, outputs = onnx_model.signature(model)
    return Exported(file, len(model), inputs, outputs, policy.observations.parts, preprocessing, checked)


def _check_free(file: Path, overwrite: bool) -> None:
    if os.path.isdir(file):  # noqa: PTH112 (pathlib raises for a name that is too long)
        raise UserError(f"{file} is a folder. Name a file, such as {file / 'policy.onnx'}.")
    if not os.path.isdir(file.parent):  # noqa: PTH112
        raise UserError(f"Cannot write {file}: there is no folder {file.parent}.")
    if os.path.lexists(file) and not overwrite:
        raise UserError(f"{file} already exists. Choose another name, or add --overwrite (in Python, overwrite=True).")


def _open(source: Any, encoder: Module | None) -> tuple[BasePolicy, str]:
    """The policy, and what was done to its observations before it saw them."""
    if isinstance(source, Path) and plays_board_game(source):
        raise UserError(
            f"{source} holds a board-game player, which needs its search and so does not export. "
            "Other programs can use it through agents.gtp or agents.analyse."
        )
    if isinstance(source, Path):
        preprocessing = Preprocessing.stored_in(runs.read_config(source)["settings"])
        return load_policy(source, encoder), preprocessing.describe() or NONE
    if isinstance(source, Agent):
        return source.best, source.task.preprocessing.describe() or NONE
    if isinstance(source, BasePolicy):
        return source, UNKNOWN
    raise UserError(f"Export a run folder, an agent or a policy from agents.load, not a {type(source).__name__}.")


def _network_of(policy: BasePolicy) -> NeuralPolicy:
    """A copy on the CPU."""
    from agents.core.neural import NeuralPolicy

    if policy.kind == "table":
        raise UserError(
            "Only networks export to ONNX, and this policy is a table. "
            "Read it as an array with agents.load(RUN).q, or train agents.dqn or agents.ppo."
        )
    if not isinstance(policy, NeuralPolicy):
        raise UserError(
            "Only the networks of deep agents export to ONNX, and this policy is a classical model. "
            "Use it through agents.load(RUN).predict, or train agents.dqn or agents.ppo."
        )
    return copy.deepcopy(policy).cpu().eval().requires_grad_(False)


def _trained_with_masks(policy: NeuralPolicy, folder: Path | None) -> bool:
    """Where the policy does not say, its environment does."""
    if policy.masked is not None or not policy.actions.sizes:
        return bool(policy.masked)
    unknown = "This policy does not record whether it was trained with action masks"
    say = "Say which with --action-mask or --no-action-mask (in Python, action_mask=True or False)."
    if folder is None:
        raise UserError(f"{unknown}. Pass its run folder instead. Or: {say}")
    try:
        with closing(load_task(folder, native=False).batch(1)) as envs:
            return envs.reset(0).mask is not None
    except UserError as error:
        raise UserError(f"{unknown}, and its environment cannot be made to find out. {say}") from error


def main() -> None:
    config = cli.parse(Config, __doc__)
    folder = runs.latest_run() if config.run is None else config.run
    if config.run is None:
        print(f"Using the latest run, {folder}", file=sys.stderr)
    print(export_onnx(folder, config.onnx, action_mask=config.action_mask, overwrite=config.overwrite))


if __name__ == "__main__":
    cli.run(main)
