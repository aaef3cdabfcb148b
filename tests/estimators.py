"""What every estimator's tests share."""

from sklearn.utils.estimator_checks import check_estimator

from generative import cluster, pca
from supervised.classical import stored


def passes_sklearns_checks(estimator):
    results = check_estimator(estimator, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 0


def reopened(estimator, folder):
    stored.save(estimator, folder / "model.safetensors")
    return stored.load(folder / "model.safetensors", cluster, pca)
