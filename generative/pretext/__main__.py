"""Train an image encoder without labels, or a model that colours, mends or enlarges pictures."""

from generative.pretext.learner import Pretext
from supervised.vision.command import main

if __name__ == "__main__":
    main(Pretext)
