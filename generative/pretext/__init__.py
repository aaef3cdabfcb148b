"""Self-supervised learning: tasks whose answers come from the images themselves."""

from runkit.exports import lazily

__getattr__, __all__ = lazily(__name__, {"learner": ("Pretext",), "model": ("PretextModel",)})
