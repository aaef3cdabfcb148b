import numpy as np
import pytest

from supervised import classical

MODELS = [name for name in classical.__all__ if name.endswith(("Classifier", "Regressor", "Regression", "Ridge"))]


@pytest.mark.parametrize("name", MODELS)
def test_none_among_the_targets_is_refused(name):
    model = getattr(classical, name)()
    y = ["a", None, "b"] if hasattr(model, "predict_proba") else [1.0, None, 2.0]
    with pytest.raises(ValueError, match=r"missing|NaN|finite"):
        model.fit(np.eye(3), np.array(y, object))
