"""What a trained model of images can make, as arrays of bytes [..., H, W, C]. `generative.sample` writes them out."""

import copy
import inspect
import math
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import batched
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from generative import IMAGE_MODELS
from generative.codes import nearest, path_through
from generative.domains import Domains
from generative.run_data import splits_of
from runkit import memory, runs
from runkit.errors import UserError, first_few
from runkit.hardware import Hardware, drawing_from
from runkit.seeds import derive_seed
from supervised.images import open_image, upright_rgb
from supervised.vision.data import ImageSet, read_all
from supervised.vision.grids import as_bytes
from supervised.vision.learner import SHOWN, ImageLearner
from supervised.vision.model import load_image_model
from supervised.vision.sources import UNSTORED, find_parts
from supervised.vision.splits import Splits

NEEDS = {  # any one of these abilities
    "samples": {"generate"},
    "reconstructions": {"encode"},
    "translations": {"translate"},
    "interpolations": {"generate", "encode"},
    "arithmetic": {"generate", "encode"},
    "similar": {"search"},
}
QUERIES_AT_ONCE, CLASSES_LISTED = 8192, 20

Term = Any  # a point of the latent space: "sample:N", a class's name, or images, whose codes are averaged


@dataclass(frozen=True)
class Matches:
    queries: ImageSet
    among: ImageSet
    places: ndarray  # [queries, count] in `among`, nearest first
    distances: ndarray


class Sampler:
    """Images are given as a file, a folder or an array. Where they are None, the run's held-out images serve."""

    def __init__(self, run: Any, *, seed: int = 0, device: str = "auto", threads: int | None = None) -> None:
        """`run` is a run folder, a learner or a model."""
        self.run = Path(run).expanduser() if isinstance(run, str | Path) else run
        if isinstance(self.run, Path):
            model = load_image_model(self.run, IMAGE_MODELS)
        else:
            model = copy.deepcopy(run.best if isinstance(run, ImageLearner) else run)
        self.seed, self.hardware = seed, Hardware.choose(model, 1, device, threads, compile=False, images=True)
        self.model = model.to(self.hardware.device).eval()
        abilities = model.abilities | ({"search"} if hasattr(model, "encoder") else set())
        self.kinds = tuple(kind for kind, needs in NEEDS.items() if needs & abilities)
        self.encodes, self.conditional = "encode" in abilities, getattr(model, "conditional", False)
        self.keeps_size = type(model).apply is not nn.Module.apply  # every module has torch's method of that name

    def samples(self, count: int = 60, classes: Any = (), *, start: int = 0, **options: Any) -> ndarray:
        """New images, numbered from `start`. They take the classes in turn. The options are a diffusion model's."""
        self.require("samples")
        self._check_room(count)
        numbers = np.arange(start, start + count)
        with self._working(start):
            return self._drawn(self._noise(numbers), self.labels(numbers, classes), options)

    def reconstructions(self, images: Any = None) -> ndarray:
        self.require("reconstructions")
        found = self.read(images)
        self._check_room(len(found))
        with self._working():
            return np.concatenate([self._drawn(codes, None, {}) for codes in self._codes(found)])

    def translations(self, images: Any = None, *, reverse: bool = False, mask: Any = None) -> Iterator[ndarray]:
        """One picture for each image, at its own size where the model allows. `mask` is true where to paint."""
        self.require("translations")
        return self.translating(self.originals(images, reverse)[1], reverse, mask)

    def interpolations(
        self,
        images: Any = None,
        *,
        between: Any = (),
        count: int = 6,
        frames: int = 10,
        classes: Any = (),
        **options: Any,
    ) -> ndarray:
        """[rows, frames, H, W, C]: one path through `between`, or `count` between pairs of images or of samples."""
        self.require("interpolations")
        between = as_list(between)
        if len(between) == 1:
            raise UserError("--between takes two or more pictures, classes or samples.")
        if between and as_list(classes) and not self.conditional:
            raise UserError(
                "--classes would do nothing for this model. To go from class to class, give them to --between."
            )
        with self._working():
            if between:
                stops = torch.stack([self._code(term, images) for term in between])[None]
                stops = stops.expand(max(len(as_list(classes)), 1), -1, -1)
            else:
                codes = self._starts(images, 2 * count, classes)
                if len(codes) < 2:
                    raise UserError("An interpolation needs two images. Give a folder, or --between FIRST SECOND.")
                stops = codes[: len(codes) // 2 * 2].unflatten(0, (-1, 2))
            self._check_room(stops.shape[0] * stops.shape[1] * frames)
            return self._drawn_in_rows(path_through(stops, frames, spherical=not self.encodes), classes, options)

    def arithmetic(
        self,
        images: Any = None,
        *,
        add: Any = (),
        subtract: Any = (),
        strength: float = 1.0,
        count: int = 6,
        frames: int = 10,
        classes: Any = (),
        **options: Any,
    ) -> ndarray:
        """[rows, frames, H, W, C]: each image or sample moves, up to z + strength (mean(add) - mean(subtract)).

        A side that is left out is the average image.
        """
        self.require("arithmetic")
        add, subtract = as_list(add), as_list(subtract)
        if not add and not subtract:
            raise UserError(f"Say what to --add or --subtract: {self._terms()}.")
        self._check_room(count * frames)
        with self._working():
            starts = self._starts(images, count, classes)[:, None]
            direction = self._mean(add, images) - self._mean(subtract, images)
            codes = starts + torch.linspace(0, strength, frames, device=starts.device)[:, None] * direction
            if not self.encodes:  # a sum of noises is longer than any that the model has seen
                codes *= starts.norm(dim=2, keepdim=True) / codes.norm(dim=2, keepdim=True).clamp(min=1e-6)
            return self._drawn_in_rows(codes, classes, options)

    def similar(self, like: Any = None, among: Any = None, count: int = 9) -> Matches:
        """For each image of `like`, those with the nearest codes. `among` is by default all of the run's data."""
        self.require("similar")
        queries, among = self.read(like), self._everything() if among is None else self.read(among)
        blocks = (queries.subset(slice(at, at + QUERIES_AT_ONCE)) for at in range(0, len(queries), QUERIES_AT_ONCE))
        memory.require(40 * len(queries) * min(count, len(among)), "These matches", "Ask for fewer.")
        with self._working():
            found = [nearest(torch.cat([*self._codes(block)]), self._codes(among), count) for block in blocks]
        distances, places = (torch.cat(parts).numpy() for parts in zip(*found, strict=True))
        return Matches(queries, among, places, distances)

    def require(self, kind: str) -> None:
        if kind not in self.kinds:
            raise self._cannot("search for similar images" if kind == "similar" else f"make {kind}")

    def labels(self, numbers: ndarray, classes: Any = ()) -> ndarray | None:
        """For the samples of these numbers, indices into the model's classes."""
        classes = as_list(classes)
        if not self.conditional:
            if classes:
                cure = "A diffusion model can, and so can a GAN trained with --condition class."
                raise self._cannot("make samples of a chosen class", cure)
            return None
        known = self.model.classes
        chosen = np.array([_place(name, known) for name in classes] or range(len(known)))
        return chosen[numbers % len(chosen)]

    @cached_property
    def own(self) -> Splits:
        """The images that the run learned from."""
        if isinstance(self.run, ImageLearner):
            return self.run.data
        if isinstance(self.run, Path):
            return splits_of(self.run, self.model)
        raise UserError("A model does not hold its images. Give some, or make the Sampler from a run or a learner.")

    def read(self, images: Any = None, reverse: bool = False) -> ImageSet:
        """In the model's shape. The run's own are shuffled, and are its training images if it held out only a few."""
        if images is not None:
            return read_all(images, self.model.shape)
        splits = self.own.targets if reverse and isinstance(self.own, Domains) else self.own
        found = next((each for each in (splits.test, splits.validation) if each and len(each) >= SHOWN), splits.train)
        return found.subset(np.random.default_rng(self.seed).permutation(len(found)))

    def of_classes(self, images: Any, classes: Any) -> ImageSet:
        found, classes = self.read(images), as_list(classes)
        if not classes:
            return found
        if found.labels is None:
            raise UserError(f"{found.source} has no classes, such as a folder for each, to choose from.")
        chosen = found.subset(np.isin(found.labels, [_place(name, found.classes) for name in classes]))
        if not len(chosen):
            raise UserError(f"None of these {len(found):,} images is of the class {' or '.join(map(str, classes))}.")
        return chosen

    def originals(self, images: Any = None, reverse: bool = False) -> tuple[list[str], Iterator[ndarray]]:
        """The names of the images to translate, and the images one at a time, in the size that the model takes."""
        if self.keeps_size and images is not None and not isinstance(images, ImageSet):
            parts = list(find_parts(images, self.model.shape).values())
            if isinstance(parts[0].images, list):
                names = [
                    str(name) for part in parts for name in (range(len(part)) if part.names is None else part.names)
                ]
                pictures = (each for part in parts for each in part.images)
                return names, (np.asarray(open_image(p) if isinstance(p, Path) else upright_rgb(p)) for p in pictures)
            found = read_all(images, (3, parts[0].images.shape[1], parts[0].images.shape[2]))
        else:
            found = self.read(images, reverse)
        return names_of(found), (image for rows in self.model.chunks(len(found)) for image in found.images(rows))

    def translating(self, originals: Iterator[ndarray], reverse: bool, mask: Any) -> Iterator[ndarray]:
        if not self.keeps_size:
            if mask is not None:
                raise UserError("A mask is for a model of inpainting: python -m generative.pretext --task inpainting")
            batches = (
                self.model.floats(np.stack(batch)) for batch in batched(originals, self.model.at_once, strict=False)
            )
            return (image for batch in batches for image in self._translated(batch, reverse))
        if isinstance(mask, str | Path):
            strokes = np.asarray(open_image(Path(mask).expanduser(), paper="black")).max(2)
            mask = strokes > strokes.max() / 2
        options = {"reverse": reverse} | ({} if mask is None else {"mask": mask})
        return (self._applied(picture, options) for picture in originals)

    @contextmanager
    def _working(self, part: int = 0) -> Iterator[None]:
        seed = derive_seed(self.seed, "sampler", part)
        with torch.no_grad(), self.hardware.active(), drawing_from(seed, self.hardware.device):
            yield

    def _everything(self) -> ImageSet:
        """With the held-out images, any of which may be the one that is sought."""
        if isinstance(self.run, ImageLearner):
            return read_all(self.run.inputs["data"], self.model.shape)
        named = runs.read_config(self.run)["settings"]["data"] if isinstance(self.run, Path) else None
        if named in (None, UNSTORED):
            _ = self.own  # which refuses, unless the run learned from built-in images
        return read_all(named, self.model.shape)

    def _cannot(self, what: str, cure: str = "") -> UserError:
        refusal = f"This model cannot {what}. {cure}".strip()
        return UserError(f"{refusal} With --make, this one offers: {', '.join(self.kinds)}.")

    def _check_room(self, count: int) -> None:
        if count < 1:
            raise UserError(f"Ask for at least one image, and not {count}.")
        numbers = 2 * math.prod(self.model.shape) + 16 * math.prod(getattr(self.model, "latent_shape", [0]))
        memory.require(count * numbers, f"{count:,} images", "Ask for fewer at a time.")

    def _translated(self, images: Tensor, reverse: bool) -> ndarray:
        with self._working():
            return as_bytes(self.model.translate(images, reverse))

    def _applied(self, picture: ndarray, options: dict[str, Any]) -> ndarray:
        with self._working():
            return self.model.apply(np.broadcast_to(picture, (*picture.shape[:2], 3)).copy(), **options)

    def _codes(self, images: ImageSet) -> Iterator[Tensor]:
        encode = self.model.encode if self.encodes else self.model.encoder
        return (encode(self.model.floats(images.images(rows))).flatten(1) for rows in self.model.chunks(len(images)))

    def _noise(self, numbers: Sequence[int] | ndarray) -> Tensor:
        """A sample's z follows from the seed and its number, whatever the count and the device."""
        size = math.prod(self.model.latent_shape)
        draws = [np.random.default_rng([self.seed, number]).standard_normal(size, np.float32) for number in numbers]
        return torch.tensor(np.stack(draws), device=self.hardware.device)

    def _drawn(self, codes: Tensor, labels: ndarray | None, options: dict[str, Any]) -> ndarray:
        options = {name: value for name, value in options.items() if value is not None}
        try:
            inspect.signature(self.model.generate).bind(codes, **options)
        except TypeError:
            raise self._cannot(f"take --{' or --'.join(options)}") from None
        z, parts = codes.unflatten(1, self.model.latent_shape), []
        for rows in self.model.chunks(len(z)):
            asked = None if labels is None else torch.tensor(labels[rows], device=z.device)
            parts.append(as_bytes(self.model.generate(z[rows[0] : rows[-1] + 1], asked, **options)))
        return np.concatenate(parts)

    def _drawn_in_rows(self, codes: Tensor, classes: Any, options: dict[str, Any]) -> ndarray:
        rows, frames = codes.shape[:2]
        labels = None if self.encodes else self.labels(np.arange(rows).repeat(frames), classes)
        images = self._drawn(codes.flatten(0, 1), labels, options)
        return images.reshape(rows, frames, *images.shape[1:])

    def _starts(self, images: Any, count: int, classes: Any) -> Tensor:
        if self.encodes:
            return torch.cat([*self._codes(self.of_classes(images, classes).subset(slice(count)))])
        if images is not None:
            raise self._cannot("turn pictures into codes", "An autoencoder or a VAE can.")
        return self._noise(range(count))

    def _code(self, term: Term, images: Any) -> Tensor:
        named = isinstance(term, str | int | np.integer)
        if named and (number := re.fullmatch(r"sample:(\d+)", str(term), re.IGNORECASE)):
            self.require("samples")
            return self._noise([int(number[1])])[0]
        if not self.encodes:
            raise self._cannot("turn pictures or classes into codes", f"Name {self._terms()}.")
        if named and (str(term) in self.model.classes or not Path(str(term)).expanduser().exists()):
            members = self._members(str(term), images)
        else:
            members = self.read(term)
        return torch.stack([codes.sum(0) for codes in self._codes(members)]).sum(0) / len(members)

    def _members(self, name: str, images: Any) -> ImageSet:
        """A class of the given images or, if they have none of that name, of the run's own."""
        given = None if images is None else self.read(images)
        if given and name.casefold() in map(str.casefold, given.classes):
            return self.of_classes(given, [name])
        if name.casefold() in map(str.casefold, self.model.classes):
            return self.of_classes(self.own.train, [name])
        raise UserError(f"There is no file, folder or class {name}. Name {self._terms()}.")

    def _mean(self, terms: Sequence[Term], images: Any) -> Tensor:
        if terms:
            return torch.stack([self._code(term, images) for term in terms]).mean(0)
        if "samples" in self.kinds:  # the prior's
            return torch.zeros(math.prod(self.model.latent_shape), device=self.hardware.device)
        return self._code(self.own.train, None)

    def _terms(self) -> str:
        terms = ["a picture", "a folder"] if self.encodes else []
        terms += [f"a class ({_listed(self.model.classes)})"] if self.encodes and self.model.classes else []
        return " or ".join(terms + ["a sample by its number, such as sample:3"] * ("samples" in self.kinds))


def as_list(terms: Any) -> list[Term]:
    """One name, or one array of images, may stand for a list of one."""
    alone = isinstance(terms, str | Path | int | np.integer | ImageSet) or getattr(terms, "ndim", 1) != 1
    return [terms] if alone else list(terms)


def names_of(images: ImageSet) -> list[str]:
    """Each image's file, or else its place in the data."""
    if images.names is None:
        return [numbered(row, len(images.store)) for row in images.rows]
    return list(map(str, images.names))


def numbered(number: int, count: int) -> str:
    return str(number).zfill(len(str(count - 1)))


def _place(name: Any, classes: tuple[str, ...]) -> int:
    if str(name) in classes:
        return classes.index(str(name))
    alike = [place for place, each in enumerate(classes) if each.casefold() == str(name).casefold()]
    if len(alike) != 1:
        raise UserError(f"There is no class {name}. The classes are {_listed(classes)}.")
    return alike[0]


def _listed(classes: tuple[str, ...]) -> str:
    return ", ".join(first_few(list(classes), CLASSES_LISTED))
