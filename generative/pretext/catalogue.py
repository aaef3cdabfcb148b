"""The tasks by name. A new one is a function and a line here."""

import re

from generative.pretext import puzzles, views
from generative.pretext.colourisation import colourisation, colourise
from generative.pretext.decoder import MapDecoder
from generative.pretext.inpainting import inpaint, inpainting
from generative.pretext.super_resolution import enlarge, super_resolution
from generative.pretext.task import Task, dense_head
from runkit.errors import UserError

TASKS = {
    "simclr": Task(views.simclr, lambda encoder, _: dense_head(encoder.size, views.EMBEDDING)),
    "rotation": Task(puzzles.rotation, lambda encoder, _: dense_head(encoder.size, puzzles.TURNS)),
    "jigsaw": Task(puzzles.jigsaw, lambda encoder, _: dense_head(encoder.size, puzzles.CELLS**2)),
    "context": Task(puzzles.context, lambda encoder, _: dense_head(2 * encoder.size, puzzles.CELLS - 1)),
    "clustering": Task(views.clustering, lambda encoder, config: views.Centres(encoder.size, config.clusters)),
    "colourisation": Task(colourisation, lambda encoder, _: MapDecoder(encoder, 2), colourise, zooms=(0.5, 1)),
    "inpainting": Task(
        inpainting,
        lambda encoder, _: MapDecoder(encoder, encoder.plan.shape[0], True),
        inpaint,
        zooms=(0, 0.7),
        photo_resnet={"width": 32, "stages": [1, 1]},
        lr=3e-3,
    ),
    "super-resolution": Task(
        super_resolution,
        lambda encoder, _: MapDecoder(encoder, encoder.plan.shape[0]),
        enlarge,
        zooms=(0, 0.6),
        photo_resnet={"width": 32, "stages": [1, 1]},
    ),
}
OTHER_NAMES = {"contextprediction": "context", "sr": "super-resolution"}


def task_named(name: str) -> str:
    """The key in TASKS, whatever the case, hyphens and side of the Atlantic."""
    known = {_plain(key): key for key in TASKS} | OTHER_NAMES
    if _plain(name) not in known:
        raise UserError(f"There is no task named {name!r}. The tasks are: {', '.join(TASKS)}.")
    return known[_plain(name)]


def _plain(name: str) -> str:
    return re.sub(r"[-_ ]", "", name.lower()).replace("colour", "color").replace("isation", "ization")
