"""A run's history as metrics.csv and as TensorBoard events."""

import csv
import io
import time
from pathlib import Path

from runkit.errors import UserError
from runkit.runs import METRICS
from runkit.storage import write_atomically

Row = dict[str, float]  # "steps", then values under Stable-Baselines3's tag names

EVENTS = "events.out.tfevents.{}.palaestra"
PICTURES = "samples"  # the tag, and the folder that keeps them by step


def write_table(folder: Path, history: list[Row]) -> None:
    text = io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(["steps", *(tag for row in history for tag in row)])))
    writer.writeheader()
    writer.writerows(history)
    write_atomically(folder / METRICS, text.getvalue())


class EventLog:
    """Starts afresh from `history`, so that what a killed run logged after its last checkpoint is not seen twice."""

    def __init__(self, folder: Path, history: list[Row]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        for old in folder.glob(EVENTS.format("*")):
            old.unlink()
        self.path = folder / EVENTS.format(int(time.time()))
        self.started = time.time() - (history[-1].get("time/train_seconds", 0) if history else 0)
        self._append([Event(wall_time=self.started, file_version="brain.Event:2").SerializeToString()])
        self.add(history)
        self.pictures, last = folder / PICTURES, history[-1]["steps"] if history else 0
        for path in sorted(self.pictures.glob(f"step-{'[0-9]' * 9}.png")):
            step = int(path.stem.removeprefix("step-"))
            self._log_picture(step, path.read_bytes()) if step <= last else path.unlink()

    def add_picture(self, step: int, png: bytes) -> None:
        self.pictures.mkdir(exist_ok=True)
        write_atomically(self.pictures / f"step-{step:09}.png", png)
        self._log_picture(step, png)

    def _log_picture(self, step: int, png: bytes) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        event = Event(wall_time=time.time(), step=step)
        event.summary.value.add(tag=PICTURES).image.encoded_image_string = png
        self._append([event.SerializeToString()])

    def add(self, rows: list[Row]) -> None:
        from tensorboard.compat.proto.event_pb2 import Event

        # Stamped with training time, so that TensorBoard's relative axis leaves out evaluation and pauses.
        events = [
            Event(wall_time=self.started + row.get("time/train_seconds", 0), step=int(row["steps"])) for row in rows
        ]
        for event, row in zip(events, rows, strict=True):
            for tag, value in row.items():
                if tag != "steps":
                    event.summary.value.add(tag=tag, simple_value=value)
        self._append([event.SerializeToString() for event in events])

    def _append(self, records: list[bytes]) -> None:
        from tensorboard.summary.writer.record_writer import RecordWriter

        try:
            with self.path.open("ab") as file:
                for record in records:
                    RecordWriter(file).write(record)
        except OSError as error:
            raise UserError(f"Cannot write {self.path}: {error.strerror}.") from None
