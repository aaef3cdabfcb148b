"""What surrounds every model of images: its settings, data, batches, evaluation, `learn` and `save`."""

import copy
import math
from abc import ABC, abstractmethod
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor, nn

from runkit import runs
from runkit.descent import Average, Descent, bytes_kept
from runkit.errors import UserError
from runkit.hardware import Hardware, drawing_from, seeded
from runkit.keeper import PLACES, Keeper, changed, places_in, stored_settings
from runkit.logs import Row
from runkit.loop import Naming, Plan, Trainer
from runkit.optimisers import adam
from runkit.schedules import ramp, scheduled
from runkit.seeds import derive_seed
from runkit.settings import build, read_settings
from runkit.storage import State, restore_states, states_of, write_atomically
from supervised.vision.config import ImageConfig
from supervised.vision.data import ImageSet
from supervised.vision.grids import as_floats, as_png
from supervised.vision.model import ImageModel
from supervised.vision.sources import UNSTORED
from supervised.vision.splits import Splits

Figures = dict[str, Tensor]  # each a mean over the batch

EVALUATIONS, MOST_FIGURES = 10, 15
REMEMBERED = 0.98  # of the training figures' running means, at each update
SHOWN = 10  # images in a row of a picture
PICTURE = "samples.png"
SURELY_FITS = 2**21  # numbers in a batch
CHANGEABLE = ("epochs", "steps", "eval_every", "checkpoint_every", "device", "threads", "compile", "mixed_precision")


@dataclass(frozen=True)
class Scores:
    mean: float  # higher is better
    figures: dict[str, float]
    split: str
    steps: int = 0

    def metrics(self) -> Row:
        return {f"eval/{name}": value for name, value in self.figures.items()}

    def summary(self) -> dict[str, Any]:
        return {self.split: self.figures}


class ImageLearner[Config: ImageConfig, Model: ImageModel](ABC):
    """A `runkit.loop.Learner` whose step is one update. Most models need give only a `loss` and a `picture`.

    Torch's random numbers follow from the seed and the step, so a loss may simply draw them.
    """

    package: ClassVar[str]
    name: ClassVar[str]
    title: ClassVar[str]
    model_class: type[Model]
    saved: ClassVar[tuple[str, ...]] = ("optimiser",)  # what a checkpoint holds beside the model
    sources: ClassVar[tuple[str, ...]] = ("data", "test_data")  # the settings that name data
    judged_by: str = "loss"  # the figure that is drawn, and that chooses the snapshot to keep
    higher_is_better: bool = False
    keeps_latest: bool = False  # where no figure says which snapshot is best
    average: Average | None = None  # of weights, which are then the ones scored and saved

    def __init__(self, data: Any = None, **settings: Any) -> None:
        """`data` is a path, an array of images, or images and labels as a pair. The settings are the flags."""
        given = (read_settings(settings["config"]) if settings.get("config") else {}) | settings
        given |= {} if data is None else {"data": data}
        resume, self.folder = places_in(given)
        self.config: Config = self._configured(given, resume)
        self.data = self.read()
        if not resume:
            self.config = replace(self.config, **self.defaults(given))
        self._set_budget()
        with seeded(derive_seed(self.config.seed, "weights")):
            self.model = self.model_class(self.config, self.data.train.shape, self.data.train.classes)
            if not resume:
                self.initialise()
        config, self.steps = self.config, 0
        flags = config.device, config.threads, config.compile, config.mixed_precision
        self.hardware = Hardware.choose(self.model, self.batch_size, *flags, images=True)
        self.best = copy.deepcopy(self.model.to(self.hardware.device)).eval()  # after `learn`, what is scored and saved
        self.build()
        self._order = -1, np.empty(0, int)
        self._names: tuple[str, ...] = ()
        self._totals = torch.zeros(1 + MOST_FIGURES, device=self.hardware.device)  # their weight, then each figure
        self._check_fits()
        self._update = self.hardware.capture(self._tallied_update, 0.0, *self._next_batch())
        tags = f"train/{self.judged_by}", f"eval/{self.judged_by}"
        self.trainer = Trainer(self, Naming("model", runs.MODEL, self.judged_by, *tags, "training", {}))
        self.keeper = Keeper(self.name, self.trainer)
        if resume:
            self._restore(resume)

    def read(self) -> Splits:
        return Splits.read(self.inputs["data"], self.inputs["test_data"], self.config)

    def defaults(self, given: dict[str, Any]) -> dict[str, Any]:
        """Settings for a new run, once the data is known. They are stored, and must leave those `given` alone."""
        return {}

    @abstractmethod
    def usual_steps(self) -> int:
        """The budget for this data, where the user gives none."""

    def initialise(self) -> None:
        """Give a new run's model whatever comes from the data or from other runs."""

    def build(self) -> None:
        """Make the optimisers."""
        self.optimiser = self.descent(self.model)

    def batch(self, images: ImageSet, rows: np.ndarray) -> tuple[np.ndarray, ...]:
        """What `loss` takes for these rows: by default, images and labels. Images reach it as floats."""
        return images.images(rows), np.zeros(len(rows), np.int64) if images.labels is None else images.labels[rows]

    @abstractmethod
    def loss(self, model: Model, *batch: Any) -> Figures:
        """The "loss" to descend, and any other figures. In evaluation, `model.training` is false."""

    def update(self, lr: Tensor, *batch: Any) -> Figures:
        """One step. On a GPU it becomes a CUDA graph, so it keeps the rules of `runkit.capture`."""
        figures = self.loss(self.model, *batch)
        self.optimiser.step(figures["loss"], lr)
        return figures

    def evaluate(self, model: Model, images: ImageSet, final: bool) -> dict[str, float]:
        """By default, the means of `loss`'s figures."""
        totals: dict[str, Any] = {}
        for rows in model.chunks(len(images)):
            tensors = (torch.tensor(part, device=model.device) for part in self.batch(images, rows))
            for name, value in self.loss(model, *map(_as_input, tensors)).items():
                totals[name] = totals.get(name, 0) + value * len(rows)
        return {name: float(total) / len(images) for name, total in totals.items()}

    @abstractmethod
    def picture(self, model: Model) -> np.ndarray:
        """What the model does, as bytes [H, W, C]: see `supervised.vision.grids`."""

    def illustrate(self, folder: Path) -> None:
        """Add pictures of `best` to its run folder."""
        write_atomically(folder / PICTURE, self._png())

    def remarks(self, folder: str) -> list[str]:
        """Lines for the command to end with, such as what to try next."""
        return []

    @property
    def batch_size(self) -> int:
        return min(self.config.batch_size, len(self.data.train))

    @property
    def steps_in_epoch(self) -> int:
        return math.ceil(len(self.data.train) / self.batch_size)

    @property
    def patience(self) -> int:
        """Evaluations without a better score, after which the run stops; 0: never."""
        return 0

    @property
    def summary(self) -> dict[str, Any]:
        """What summary.json holds."""
        return self.trainer.summary

    def descent(self, module: nn.Module, b1: float = 0.9, b2: float = 0.999) -> Descent:
        rule = partial(adam, b1=b1, b2=b2, eps=1e-8)
        return Descent(module, self.config.max_grad_norm, self.hardware, rule, self.config.weight_decay)

    def shown(self, count: int = SHOWN) -> list[Tensor]:
        """A batch of held-out images for pictures, the same each time."""
        batch = self.batch(self.data.validation, np.arange(min(count, len(self.data.validation))))
        return [_as_input(torch.tensor(part, device=self.hardware.device)) for part in batch]

    def learn(self, *, verbose: bool = False) -> Self:
        """Train to the end of the budget. With `out` set, the run is saved as it goes."""
        with self.hardware.active(), ExitStack() as stack:
            if self.folder:
                stack.enter_context(self.keeper.writing(self.folder, self.config))
            self.model.train()
            self.trainer.run(self._plan(), self.folder, verbose)
            self.best.restore(self.trainer.kept())
            if self.folder:
                self.illustrate(self.folder)
        return self

    def save(self, folder: str | Path) -> Path:
        """Write a whole run folder, which can be loaded and resumed. Another run is never overwritten."""
        folder = self.keeper.save(Path(folder).expanduser(), self.config, self._plan())
        self.illustrate(folder)
        return folder

    def step(self, progress: float) -> None:
        config = self.config
        rising = ramp(0, 1, config.warm_up, (self.steps + 1) / (config.steps or 1))
        self.lr = rising * scheduled(config.lr, config.lr_schedule, progress)
        with drawing_from(derive_seed(config.seed, "update", self.steps), self.hardware.device):
            self._update(self.lr, *self._next_batch())
        self.steps += 1

    def metrics(self) -> Row:
        weight, *totals = self._totals.tolist()
        figures = {name: total / weight for name, total in zip(self._names, totals, strict=False)}
        self._check_finite(*figures.values())
        return {f"train/{name}": value for name, value in (figures | {"learning_rate": self.lr}).items()}

    def snapshot(self) -> State:
        snapshot = self._latest()
        return snapshot | {"weights": snapshot["weights"] | self.average.named()} if self.average else snapshot

    def score(self, snapshot: State, seed: int, final: bool) -> Scores:
        self.best.restore(snapshot)
        test = self.data.test if final else None
        with torch.no_grad(), drawing_from(seed, self.hardware.device):
            figures = self.evaluate(self.best, test or self.data.validation, final)
        mean = figures.get(self.judged_by, 0) * (1 if self.higher_is_better else -1)
        return Scores(mean, figures, "test" if test else "validation")

    def state_dict(self) -> State:
        own = {"steps": self.steps, "model": self._latest(), "totals": self._totals.numpy(force=True).copy()}
        return own | {"data": self._digest} | states_of(self, self.saved)

    def load_state_dict(self, state: State) -> None:
        if state["data"] != self._digest:
            raise UserError(f"{self.data.train.source} is not the data that this run was trained on. Give --data.")
        self.steps = state["steps"]
        self.model.restore(state["model"])
        self._totals.copy_(torch.from_numpy(state["totals"]))
        restore_states(self, self.saved, state)

    @cached_property
    def _digest(self) -> str:
        return self.data.digest()

    def _check_fits(self) -> None:
        """Measure an update on a few images, and undo it."""
        batch, size = self._next_batch(), self.batch_size
        if batch[0].size <= SURELY_FITS or batch[0].ndim < 4:
            return
        few, device = min(2 * math.ceil(size / self.config.batch_size), size), self.hardware.device
        inputs = [_as_input(torch.tensor(part[:few], device=device)) for part in batch]
        model, others = self.model.snapshot(), states_of(self, self.saved)
        with drawing_from(0, device):
            each = bytes_kept(lambda: self.update(torch.zeros((), device=device), *inputs), self.model) / few
        self.model.restore(model)
        restore_states(self, self.saved, others)
        if each * size > (free := self.hardware.free_bytes()):
            raise UserError(
                f"An update on {size:,} images would take {each * size / 2**30:,.1f} GiB, and {free / 2**30:,.1f} GiB "
                f"are free. Give a smaller --size, or a --batch-size of about {max(int(free / 2 / each), 1):,}."
            )

    def _configured(self, given: dict[str, Any], resume: Path | None) -> Config:
        """Files are stored by their full paths. Data that is given as arrays goes to `inputs` alone."""
        arrays = {name: given[name] for name in self.sources if not isinstance(given.get(name), str | Path | None)}
        paths = {
            name: Path(given[name]).expanduser() for name in self.sources if name not in arrays and given.get(name)
        }
        own = {name: value for name, value in given.items() if name not in PLACES} | dict.fromkeys(arrays, UNSTORED)
        own |= {name: str(path.resolve()) for name, path in paths.items() if path.exists()}
        cls = self.model_class.config_class
        if resume:
            config = changed(cls, stored_settings(resume, self.name), own, (*CHANGEABLE, *self.sources))
        else:
            config = build(cls, own)
            if self.folder:
                runs.check_free(self.folder)
        self.inputs = {name: getattr(config, name) for name in self.sources} | arrays
        return config

    def _set_budget(self) -> None:
        """A run stores it as `steps`. Epochs that are given override those of a file or of a resumed run."""
        config = self.config
        steps = math.ceil(config.epochs * self.steps_in_epoch) if config.epochs else config.steps
        self.config = replace(config, epochs=None, steps=steps or self.usual_steps())

    def _restore(self, folder: Path) -> None:
        with self.keeper.restoring(folder):
            self.best.restore(self.trainer.kept())
        if (self.config.steps or 0) < self.steps:
            done = f"{self.steps:,} steps ({self.steps / self.steps_in_epoch:.3g} epochs)"
            raise UserError(f"The run has already taken {done}. --steps and --epochs are the total, so give more.")

    def _next_batch(self) -> tuple[np.ndarray, ...]:
        """An epoch's last batch is topped up from its first, so that all have one shape."""
        epoch, place = divmod(self.steps, self.steps_in_epoch)
        if self._order[0] != epoch:
            order = np.random.default_rng(derive_seed(self.config.seed, "order", epoch)).permutation(
                len(self.data.train)
            )
            self._order = epoch, np.resize(order, (self.steps_in_epoch, self.batch_size))
        return self.batch(self.data.train, self._order[1][place])

    def _tallied_update(self, lr: Tensor, *batch: Tensor) -> None:
        figures = self.update(lr, *map(_as_input, batch))
        if self.average:
            self.average.update()
        self._names = tuple(figures)
        latest = torch.stack([torch.ones_like(lr), *(value.detach().float() for value in figures.values())])
        self._totals[: len(latest)].copy_(REMEMBERED * self._totals[: len(latest)] + latest)

    def _latest(self) -> State:
        snapshot = self.model.snapshot()
        self._check_finite(*snapshot["weights"].values())
        return snapshot

    def _check_finite(self, *values: Any) -> None:
        """So that no checkpoint ever holds a NaN."""
        if not all(np.isfinite(value).all() for value in values):
            raise UserError(f"Training diverged by step {self.steps:,}: it is no longer finite. Lower --lr.")

    def _png(self) -> bytes:
        with torch.no_grad(), drawing_from(derive_seed(self.config.seed, "picture"), self.hardware.device):
            return as_png(self.picture(self.best))

    def _plan(self) -> Plan:
        config, steps = self.config, self.config.steps or 0
        every = math.ceil(steps / EVALUATIONS) if config.eval_every is None else config.eval_every
        return Plan(
            title=f"{self.title} on {Path(self.data.train.source).name}",
            seed=config.seed,
            steps=steps,
            eval_every=every,
            checkpoint_every=config.checkpoint_every,
            stop_at=None,
            keeps_latest=self.keeps_latest,
            patience=self.patience * every,
            picture=self._png,
        )


def _as_input(tensor: Tensor) -> Tensor:
    return as_floats(tensor) if tensor.dtype == torch.uint8 and tensor.ndim == 4 else tensor
