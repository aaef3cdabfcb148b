"""Clustering, as scikit-learn estimators. `python -m generative.cluster` applies it to a table or a photo."""

from runkit.exports import lazily

__getattr__, __all__ = lazily(
    __name__,
    {
        "kmeans": ("KMeans",),
        "mixture": ("GaussianMixture",),
        "hierarchical": ("AgglomerativeClustering",),
        "spectral": ("SpectralClustering",),
        "dbscan": ("DBSCAN",),
        "optics": ("OPTICS",),
        "hdbscan": ("HDBSCAN",),
        "grouping": ("train",),
    },
)
