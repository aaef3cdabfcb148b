"""Find groups in a table or a folder of images, or compress or segment a photo."""

from generative.cluster.config import Config
from runkit import cli


def main() -> None:
    flags = cli.given_flags(Config, __doc__)

    from generative.cluster.grouping import train

    train(verbose=True, **flags).show_folder()


if __name__ == "__main__":
    cli.run(main)
