"""Make samples, reconstructions, interpolations, latent arithmetic, searches or translations from a run.

With no flags it makes what suits the model. Otherwise the flags say what: --classes or --count for samples, --data to
reconstruct or translate pictures, --between to interpolate, --add and --subtract for arithmetic, --like to search.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from itertools import chain, islice, tee
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import tyro
from msgspec import Meta
from numpy import ndarray

from generative.album import Album, as_folder_name, in_pairs, tile
from generative.sampler import Sampler, as_list, names_of, numbered
from runkit import cli, runs
from runkit.errors import UserError
from runkit.progress import progress
from runkit.settings import Count, Finite, Natural, NonNegative, build
from supervised.images import is_image
from supervised.job import speaking
from supervised.vision.grids import grid

Kind = Literal["samples", "reconstructions", "translations", "interpolations", "arithmetic", "similar"]

DIFFUSION = ("sampler", "steps", "guidance")
FLAGS = {  # that each kind reads. Without --make, the first kind that reads all those given is made.
    "samples": {"count", "classes", *DIFFUSION},
    "reconstructions": {"count", "classes", "data"},
    "translations": {"count", "data", "reverse", "mask"},
    "interpolations": {"count", "classes", "data", "between", "frames", *DIFFUSION},
    "arithmetic": {"count", "classes", "data", "add", "subtract", "strength", "frames", *DIFFUSION},
    "similar": {"count", "data", "like"},
}
ACROSS, ROWS, IN_GRID, GRID_WIDTH = 10, 6, 100, 1600


@dataclass(frozen=True, kw_only=True)
class Config:
    run: tyro.conf.Positional[str]  # A run of generative.autoencoder, vae, gan, cyclegan, diffusion or pretext.
    make: tuple[Kind, ...] = ()  # Default: what the other flags ask for, or else what suits the model.
    data: str | None = None  # A picture, a folder or a data set to work on, or to search in. Default: the run's own.
    count: Annotated[int, Meta(ge=1, le=10**7)] | None = None  # Images to make, rows of frames, or matches to find.
    classes: tuple[str, ...] = ()  # Only these classes, by name.
    between: tuple[str, ...] = ()  # Interpolate through these: each a picture, a folder, a class or sample:NUMBER.
    add: tuple[str, ...] = ()  # Add the mean code of these to each image's. They are named as for --between.
    subtract: tuple[str, ...] = ()  # Subtract the mean code of these.
    strength: Finite = 1.0  # How many times to add and subtract them.
    frames: Annotated[int, Meta(ge=2, le=1000)] = 10  # Images along an interpolation or a sum, with both its ends.
    like: str | None = None  # A picture or a folder, for which to find similar images.
    reverse: bool = False  # Translate the other way, with a CycleGAN.
    mask: str | None = None  # For inpainting: a picture of the same size, white where to paint. Default: the middle.
    sampler: Literal["ddim", "ddpm"] | None = None  # For a diffusion model. ddim is the quick one, and the default.
    steps: Count | None = None  # For a diffusion model: the steps from noise to an image.
    guidance: NonNegative | None = None  # For a diffusion model: 0 ignores the class, and more than 1 exaggerates it.
    singles: bool = False  # Write each image to a file of its own too. More than 100 always are.
    out: str | None = None  # A folder, or an image file for one picture. Default: a new folder under runs/sample.
    seed: Natural = 0  # The same seed gives the same pictures.
    device: Literal["auto", "cpu", "cuda", "mps"] = "auto"  # auto takes a GPU where there is one.
    threads: Annotated[int, Meta(ge=1, le=1024)] | None = None  # Default: all.


def sample(run: str | Path, *, verbose: bool = False, **settings: Any) -> list[Path]:
    """The command, whose flags are the settings. It gives the files and folders written. For arrays, see `Sampler`."""
    lists = {each.name for each in fields(Config) if each.default == ()} & set(settings)
    config = build(Config, {"run": run} | settings | {name: list(map(str, as_list(settings[name]))) for name in lists})
    sampler = Sampler(config.run, seed=config.seed, device=config.device, threads=config.threads)
    album = Album(config.out, runs.read_config(sampler.run)["command"], config.seed)
    asked = _asked(config, sampler)
    kinds = asked or _natural(sampler)[: 1 if album.file else None]
    if album.file and (len(kinds) > 1 or config.singles):
        raise UserError(f"{album.file} can hold only one picture. Give a folder as --out.")
    album.check_free(kinds)
    maker = Maker(sampler, album, config, verbose)
    with speaking(verbose):
        for kind in kinds:
            before = len(album.written)
            try:
                caption = getattr(maker, kind)()
            except UserError as error:
                if asked or not album.written:
                    raise
                print(f"No {kind}: {error}")
            else:
                print(*album.written[before:], f"  {caption}", sep="\n")
    return album.written


def _asked(config: Config, sampler: Sampler) -> list[str]:
    """The kinds that the flags ask for, if any."""
    telling = set().union(*FLAGS.values())
    given = {
        each.name for each in fields(config) if each.name in telling and getattr(config, each.name) != each.default
    }
    fitting = [kind for kind, flags in FLAGS.items() if given and given <= flags]
    kinds: list[str] = list(dict.fromkeys(config.make))
    kinds = kinds or ([kind for kind in fitting if kind in sampler.kinds] or fitting)[:1]
    for kind in kinds:
        sampler.require(kind)
    if idle := sorted(f"--{flag}" for flag in given.difference(*(FLAGS[kind] for kind in kinds))):
        if kinds:
            raise UserError(f"{' and '.join(idle)} would do nothing for {' and '.join(kinds)}.")
        offered = ", ".join(sampler.kinds)
        raise UserError(f"{', '.join(idle)} ask for different things. Name them with --make, from: {offered}.")
    return kinds


def _natural(sampler: Sampler) -> list[str]:
    """Arithmetic needs classes to add, and a GAN's discriminator is no great judge of likeness."""
    skipped = set() if sampler.encodes and len(sampler.model.classes) > 1 else {"arithmetic"}
    skipped |= set() if sampler.encodes or sampler.kinds == ("similar",) else {"similar"}
    return [kind for kind in sampler.kinds if kind not in skipped]


class Maker:
    """A method for each kind, which writes its files and says what they show."""

    def __init__(self, sampler: Sampler, album: Album, config: Config, verbose: bool) -> None:
        self.sampler, self.album, self.config, self.verbose = sampler, album, config, verbose
        self.options = {name: getattr(config, name) for name in DIFFUSION}

    def samples(self) -> str:
        sampler, config, known = self.sampler, self.config, self.sampler.model.classes
        turn = len(config.classes or known) if sampler.conditional and config.guidance != 0 else 0
        across = turn * max(ACROSS // turn, 1) if 0 < turn <= 2 * ACROSS else ACROSS
        count = config.count or min(ROWS, IN_GRID // across) * across

        def named() -> Iterator[tuple[str, ndarray]]:
            for numbers in sampler.model.chunks(count):
                images = sampler.samples(len(numbers), config.classes, start=int(numbers[0]), **self.options)
                labels = sampler.labels(numbers, config.classes) if turn else None
                folders = [""] * len(images) if labels is None else [f"{as_folder_name(known[i])}/" for i in labels]
                for folder, number, image in zip(folders, numbers, images, strict=True):
                    yield folder + numbered(number, count), image

        first = self._streamed("samples", named(), count)
        self.album.add("samples", grid(first, across))
        order = f" They take the classes in turn: {', '.join((config.classes or known)[:across])}." if turn else ""
        return f"{_counted(count, 'sample')}, numbered from 0 along the rows.{order}"

    def reconstructions(self) -> str:
        sampler = self.sampler
        images = sampler.of_classes(self.config.data, self.config.classes)
        images = images.subset(slice(self._count(self.config.singles)))
        batches = (sampler.reconstructions(images.subset(rows)) for rows in sampler.model.chunks(len(images)))
        named = zip(names_of(images), chain.from_iterable(batches), strict=True)
        first = self._streamed("reconstructions", named, len(images))
        self.album.add("reconstructions", in_pairs(images.images(slice(len(first))), first, ACROSS))
        return f"{_counted(len(images), 'image')}, each above its reconstruction."

    def translations(self) -> str:
        sampler, config = self.sampler, self.config
        names, originals = sampler.originals(config.data, config.reverse)
        own_files = config.data is not None and is_image(Path(names[0]))  # these are the point, and not their grid
        names = names[: self._count(config.singles or own_files)]
        originals, inputs = tee(islice(originals, len(names)))
        results = sampler.translating(inputs, config.reverse, config.mask)
        if self.album.file and len(names) == 1:
            self.album.add("translations", next(results))
            return f"The translation of {names[0]}."
        write = self._writer("translations", len(names), config.singles or (own_files and not self.album.file))
        tiles: list[list[ndarray]] = []
        for name, result, original in self._tracked(
            "translations", zip(names, results, originals, strict=True), len(names)
        ):
            write(name, result)
            if len(tiles) < IN_GRID:
                tiles.append([tile(each, tiles[0][1] if tiles else result) for each in (original, result)])
        above, below = np.swapaxes(tiles, 0, 1)
        self.album.add("translations", in_pairs(above, below, min(ACROSS, GRID_WIDTH // above.shape[2])))
        return f"{_counted(len(names), 'image')}, each above its translation."

    def interpolations(self) -> str:
        config = self.config
        if config.between and config.count:
            raise UserError("--between makes one path. For more images along it, give --frames and not --count.")
        rows = self.sampler.interpolations(config.data, between=config.between, **self._for_rows(config))
        self._add_rows("interpolations", rows)
        ends = "images" if self.sampler.encodes else "samples"
        return f"From {' to '.join(config.between)}." if config.between else f"Each row goes between two {ends}."

    def arithmetic(self) -> str:
        config, known = self.config, self.sampler.model.classes
        if not config.add and not config.subtract and self.sampler.encodes and len(known) > 1:
            subtract, add = np.random.default_rng(config.seed).choice(known, 2, replace=False).tolist()
            classes = config.classes or (() if config.data else (subtract,))
            config = replace(config, add=(add,), subtract=(subtract,), classes=classes)
        terms: dict[str, Any] = {"add": config.add, "subtract": config.subtract, "strength": config.strength}
        self._add_rows("arithmetic", self.sampler.arithmetic(config.data, **terms, **self._for_rows(config)))
        add, subtract = (" and ".join(side) or "the average image" for side in (config.add, config.subtract))
        return f"Along each row, the code of {add} is added and that of {subtract} is taken away."

    def similar(self) -> str:
        from supervised.tables.writing import write_csv

        sampler, config = self.sampler, self.config
        like = config.like or sampler.read(config.data).subset(slice(ROWS))
        among = config.data or (None if config.like else sampler.own.train)  # so that no image finds just itself
        found = sampler.similar(like, among, config.count or ACROSS - 1)
        shown = found.places[: 2 * ACROSS, : 2 * ACROSS - 1]
        rows = [[found.queries.images(slice(i, i + 1)), found.among.images(places)] for i, places in enumerate(shown)]
        self.album.add("similar", grid(np.concatenate([*chain(*rows)]), 1 + shown.shape[1]))
        if not self.album.file:
            queries, matches = found.places.shape
            columns = {
                "query": np.array(names_of(found.queries), object).repeat(matches),
                "rank": np.tile(np.arange(1, matches + 1), queries),
                "match": np.array(names_of(found.among), object)[found.places.ravel()],
                "distance": found.distances.ravel().round(4),
            }
            if found.among.labels is not None:
                columns["class"] = np.array(found.among.classes)[found.among.labels[found.places.ravel()]]
            self.album.written.append(self.album.folder / "similar.csv")
            write_csv(self.album.written[-1], columns)
        return (
            f"Each row is an image, and then those most like it among the {len(found.among):,} of {found.among.source}."
        )

    def _count(self, singles: bool) -> int | None:
        """Of the images to work on. None is all."""
        return self.config.count or (None if singles and self.config.data else ACROSS * ROWS // 2)

    def _for_rows(self, config: Config) -> dict[str, Any]:
        return {"count": config.count or ROWS, "frames": config.frames, "classes": config.classes} | self.options

    def _add_rows(self, kind: str, rows: ndarray) -> None:
        count, frames = rows.shape[:2]
        names = (f"{numbered(row, count)}-{numbered(frame, frames)}" for row, frame in np.ndindex(count, frames))
        images = rows.reshape(-1, *rows.shape[2:])
        shown = images[: max(4 * IN_GRID // frames, 1) * frames]
        write = self._writer(kind, len(images), self.config.singles, room=len(shown))
        for name, image in zip(names, images, strict=True):
            write(name, image)
        self.album.add(kind, grid(shown, frames if frames <= 3 * ACROSS else ACROSS))

    def _streamed(self, kind: str, named: Iterable[tuple[str, ndarray]], count: int) -> ndarray:
        """Write the images as they come, and keep only those for the grid."""
        write, first = self._writer(kind, count, self.config.singles), list[ndarray]()
        for name, image in self._tracked(kind, named, count):
            write(name, image)
            if len(first) < IN_GRID:
                first.append(image)
        return np.stack(first)

    def _writer(self, kind: str, count: int, singles: bool, room: int = IN_GRID) -> Callable[[str, ndarray], None]:
        """Images get files of their own where that is asked for, or where the grid has no `room` for them all."""
        if not singles and count <= room:
            return lambda name, image: None
        if self.album.file:
            raise UserError(f"{count:,} images are too many for one picture. Give a folder as --out.")
        return partial(self.album.add_single, kind)

    def _tracked(self, kind: str, items: Iterable[Any], count: int) -> Iterator[Any]:
        with progress(0, count, kind, self.verbose) as report:
            for done, item in enumerate(items, 1):
                yield item
                report(done, "", False)


def _counted(count: int, noun: str) -> str:
    shown = f" (the grid has the first {IN_GRID})" if count > IN_GRID else ""
    return f"{count:,} {noun}{'s' * (count != 1)}{shown}"


def main() -> None:
    sample(**vars(cli.parse(Config, __doc__)), verbose=True)


if __name__ == "__main__":
    cli.run(main)
