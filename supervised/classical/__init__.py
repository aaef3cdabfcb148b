"""Classical models, as scikit-learn estimators. `python -m supervised.classical` fits them to a table."""

from runkit.exports import lazily

__getattr__, __all__ = lazily(
    __name__,
    {
        "linear.regression": ("LinearRegression", "Ridge", "GradientDescentRegressor"),
        "linear.bases": ("PolynomialFeatures", "RadialBasis"),
        "linear.perceptron": ("Perceptron",),
        "linear.logistic": ("LogisticRegression",),
        "linear.svm": ("LinearSVC",),
        "bayes": ("CategoricalNB", "MultinomialNB", "GaussianNB"),
        "discriminant": ("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
        "nearest.neighbours": ("KNeighborsClassifier", "KNeighborsRegressor"),
        "trees.tree": ("DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier", "C45Classifier"),
        "trees.forest": ("RandomForestClassifier", "RandomForestRegressor"),
        "mlp": ("MLPClassifier", "MLPRegressor"),
        "scaling": ("MinMaxScaler", "StandardScaler"),
        "words": ("CountVectorizer", "TfidfVectorizer"),
        "fitting.training": ("train",),
    },
)
