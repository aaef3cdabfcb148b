"""What the methods of imitation share: their demonstrations, and a task that is the recording's unless one is named."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from agents.core.agent import Agent
from agents.core.deep import DeepConfig
from agents.core.neural import NeuralPolicy
from agents.core.resolving import over_file
from agents.imitation.demonstrations import Demonstrations, task_settings
from runkit.episodes import Recording
from runkit.errors import UserError
from runkit.hardware import Hardware
from runkit.keeper import places_in, stored_settings
from runkit.loop import Plan
from runkit.storage import State


@dataclass(frozen=True, kw_only=True)
class ImitationConfig(DeepConfig):
    demos: str | None = None  # A recording of agents.record. Its environment and preprocessing are the defaults.
    method: Literal["bc", "gail", "diffusion"] = "bc"  # Each has flags of its own: give it before --help.
    keep_best: bool = False  # Keep the policy that the environment's reward scores highest, and not the last.


class Imitator(Agent[Any]):
    name = "imitate"
    method: str
    demos: Demonstrations
    policy: NeuralPolicy
    hardware: Hardware

    def __init__(self, demos: str | Path | None = None, *, env: Any = None, **settings: Any) -> None:
        """`demos` is a recording's folder. A resumed run needs it only if it has moved."""
        settings = over_file(settings | ({} if env is None else {"env": env})) | {"config": None}
        resume, filed = places_in(settings)[0], settings.pop("demos", None)
        stored = stored_settings(resume, self.name) if resume else {}
        if wrong := {each.get("method", self.method) for each in (settings, stored)} - {self.method}:
            raise UserError(f"A run has one method, and this one is given both {self.method} and {wrong.pop()}.")
        if not isinstance(demos := demos or filed or stored.get("demos"), str | Path):
            raise UserError("Name a recording with --demos DATA. python -m agents.record RUN --out DATA makes one.")
        if resume and not Path(demos).expanduser().exists():
            raise UserError(f"The run learns from {demos}, which is gone. If it has moved, say where with --demos.")
        self.recording = Recording(demos)
        super().__init__(**settings if resume else task_settings(self.recording, settings | {"method": self.method}))
        self.config = replace(self.config, demos=str(self.recording.folder.resolve()))

    def remarks(self) -> list[str]:
        recording = self.recording
        count = f"Demonstrations: {len(recording.lengths):,}, with {recording.steps:,} steps"
        if "reward" not in recording.header.columns:
            return [f"{count}."]
        return [f"{count} and a return of {recording.returns().mean():.5g} +/- {recording.returns().std():.3g}."]

    def state_dict(self) -> State:
        return super().state_dict() | {"demos": self.demos.fingerprint}

    def load_state_dict(self, state: State) -> None:
        if state["demos"] != self.demos.fingerprint:
            raise UserError(f"{self.demos.folder} does not hold the demonstrations that the run began with.")
        super().load_state_dict(state)
        with self.hardware.active():  # a frozen encoder has only now got its weights back
            self.demos.perceive(self.policy.encoder, self.hardware)

    def _plan(self) -> Plan:
        """To choose among snapshots by their return would let the reward in, so it must be asked for."""
        chooses = self.config.keep_best or self.config.stop_at is not None or self.trainer.best is not None
        return replace(super()._plan(), keeps_latest=not chooses)
