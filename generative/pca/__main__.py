"""Find the principal components of a table, or of a folder of images (eigenfaces)."""

from generative.pca.config import Config
from runkit import cli


def main() -> None:
    flags = cli.given_flags(Config, __doc__)

    from generative.pca.reducing import train

    train(verbose=True, **flags).show_folder()


if __name__ == "__main__":
    cli.run(main)
