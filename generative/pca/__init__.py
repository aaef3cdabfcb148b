"""Principal component analysis. `python -m generative.pca` applies it to a table or a folder of images."""

from runkit.exports import lazily

__getattr__, __all__ = lazily(__name__, {"estimator": ("PCA",), "reducing": ("train",)})
