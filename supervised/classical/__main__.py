"""Fit a classical model to a table, with settings chosen by cross-validation, and test it once."""

import shlex

from runkit import cli
from supervised.classical.fitting.config import Config


def main() -> None:
    flags = cli.given_flags(Config, __doc__)

    from supervised.classical.fitting.training import train

    run = train(verbose=True, **flags)
    run.show_folder()
    print(
        f"Try next:\n  python -m supervised.predict {shlex.quote(str(run.folder))} --data NEW.csv --out predictions.csv"
    )


if __name__ == "__main__":
    cli.run(main)
