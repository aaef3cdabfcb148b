"""Fit a classical model to a table, with settings chosen by cross-validation, and test it once."""

import shlex

from runkit import cli
from supervised.classical.config import Config


def main() -> None:
    flags = cli.given_flags(Config, __doc__)

    from supervised.classical.training import train

    run = train(verbose=True, **flags)
    folder = shlex.quote(str(run.folder))
    print(f"\nRun folder: {folder}\nPictures: {', '.join(sorted(path.name for path in run.folder.glob('*.png')))}")
    print(f"Try next:\n  python -m supervised.predict {folder} --data NEW.csv --out predictions.csv")


if __name__ == "__main__":
    cli.run(main)
