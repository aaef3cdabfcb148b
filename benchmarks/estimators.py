"""Each of our estimators beside scikit-learn's, with settings that give both the same job."""

from typing import Any, Literal, NamedTuple

from sklearn import (
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    kernel_approximation,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.pipeline import make_pipeline

import generative.cluster as ours_cluster
from generative.pca import PCA
from supervised import classical

Job = Literal["classes", "counts", "codes", "amounts", "clusters", "transform"]


class Pair(NamedTuple):
    job: Job  # counts and codes are classes, from features of that kind
    ours: Any
    theirs: Any
    quadratic: bool = False


def twins(job: Job, name: str, module: Any, quadratic: bool = False, **settings: Any) -> Pair:
    """For a class with the same name and settings on both sides."""
    package = ours_cluster if name in ours_cluster.__all__ else classical
    return Pair(job, getattr(package, name)(**settings), getattr(module, name)(**settings), quadratic)


def pairs(seed: int = 0, threads: int = 1, clusters: int = 8, trees: int = 100) -> dict[str, Pair]:
    entropy = tree.DecisionTreeClassifier(criterion="entropy")
    found = {
        "Linear regression": twins("amounts", "LinearRegression", linear_model),
        "Ridge": twins("amounts", "Ridge", linear_model),
        "Gradient descent": Pair("amounts", classical.GradientDescentRegressor(), linear_model.SGDRegressor()),
        "Polynomial basis": Pair(
            "amounts",
            make_pipeline(classical.PolynomialFeatures(2), classical.Ridge(10)),
            make_pipeline(preprocessing.PolynomialFeatures(2), linear_model.Ridge(10)),
        ),
        "Radial basis": Pair(
            "amounts",
            make_pipeline(classical.RadialBasis(100, random_state=seed), classical.Ridge(0.1)),
            make_pipeline(kernel_approximation.Nystroem(n_components=100, random_state=seed), linear_model.Ridge(0.1)),
        ),
        "Perceptron": twins("classes", "Perceptron", linear_model),
        "Logistic regression": twins("classes", "LogisticRegression", linear_model, max_iter=1000),
        "Linear SVM": Pair("classes", classical.LinearSVC(), svm.LinearSVC(loss="hinge")),
        "Gaussian NB": twins("classes", "GaussianNB", naive_bayes),
        "Multinomial NB": twins("counts", "MultinomialNB", naive_bayes),
        "Categorical NB": twins("codes", "CategoricalNB", naive_bayes),
        "LDA": twins("classes", "LinearDiscriminantAnalysis", discriminant_analysis),
        "QDA": twins("classes", "QuadraticDiscriminantAnalysis", discriminant_analysis, reg_param=0.1),
        "KNN": twins("classes", "KNeighborsClassifier", neighbors),
        "KNN, Manhattan": twins("classes", "KNeighborsClassifier", neighbors, True, metric="manhattan"),
        "KNN, Minkowski 3": twins("classes", "KNeighborsClassifier", neighbors, True, p=3),
        "KNN, cosine": twins("classes", "KNeighborsClassifier", neighbors, metric="cosine"),
        "KNN regression": twins("amounts", "KNeighborsRegressor", neighbors),
        "CART": twins("classes", "DecisionTreeClassifier", tree),
        "CART regression": twins("amounts", "DecisionTreeRegressor", tree),
        "ID3": Pair("classes", classical.ID3Classifier(), entropy),
        "C4.5": Pair("classes", classical.C45Classifier(), entropy),
        "Forest": twins("classes", "RandomForestClassifier", ensemble, n_estimators=trees),
        "Forest regression": twins("amounts", "RandomForestRegressor", ensemble, n_estimators=trees),
        "MLP": twins("classes", "MLPClassifier", neural_network),
        "MLP regression": twins("amounts", "MLPRegressor", neural_network),
        "k-means": twins("clusters", "KMeans", cluster, n_clusters=clusters, n_init=10),
        "Gaussian mixture": twins("clusters", "GaussianMixture", mixture, n_components=clusters),
        "Gaussian mixture, by gradient": Pair(
            "clusters", ours_cluster.GaussianMixture(clusters, solver="gradient"), mixture.GaussianMixture(clusters)
        ),
        **{
            f"Hierarchical, {link}": twins(
                "clusters", "AgglomerativeClustering", cluster, True, n_clusters=clusters, linkage=link
            )
            for link in ("ward", "complete", "average", "single")
        },
        "Spectral, neighbours": twins(
            "clusters", "SpectralClustering", cluster, True, n_clusters=clusters, affinity="nearest_neighbors"
        ),
        "Spectral, rbf": twins("clusters", "SpectralClustering", cluster, True, n_clusters=clusters, gamma=0.03),
        "DBSCAN": twins("clusters", "DBSCAN", cluster, True),
        "OPTICS": twins("clusters", "OPTICS", cluster, True),
        "HDBSCAN": Pair("clusters", ours_cluster.HDBSCAN(), cluster.HDBSCAN(copy=True), True),
        "PCA": Pair("transform", PCA(0.95), decomposition.PCA(0.95)),
        "z-scores": twins("transform", "StandardScaler", preprocessing),
        "Min-max": twins("transform", "MinMaxScaler", preprocessing),
    }
    for pair in found.values():
        for estimator in (pair.ours, pair.theirs):
            known = estimator.get_params()
            estimator.set_params(
                **{name: value for name, value in (("random_state", seed), ("n_jobs", threads)) if name in known}
            )
    return found
