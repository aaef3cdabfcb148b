"""Classical models, as scikit-learn estimators. `python -m supervised.classical` fits them to a table."""

from runkit.exports import lazily

__getattr__, __all__ = lazily(
    __name__,
    {
        "regression": ("LinearRegression", "Ridge", "GradientDescentRegressor"),
        "bases": ("PolynomialFeatures", "RadialBasis"),
        "perceptron": ("Perceptron",),
        "logistic": ("LogisticRegression",),
        "svm": ("LinearSVC",),
        "bayes": ("CategoricalNB", "MultinomialNB", "GaussianNB"),
        "discriminant": ("LinearDiscriminantAnalysis", "QuadraticDiscriminantAnalysis"),
        "neighbours": ("KNeighborsClassifier", "KNeighborsRegressor"),
        "tree": ("DecisionTreeClassifier", "DecisionTreeRegressor", "ID3Classifier", "C45Classifier"),
        "forest": ("RandomForestClassifier", "RandomForestRegressor"),
        "mlp": ("MLPClassifier", "MLPRegressor"),
        "scaling": ("MinMaxScaler", "StandardScaler"),
        "words": ("CountVectorizer", "TfidfVectorizer"),
    },
)
