"""Classify real-valued patterns with Fuzzy ARTMAP: the UCI wine data, from scikit-learn."""

import matplotlib.pyplot as plt
from sklearn.datasets import load_wine
from sklearn.metrics import ConfusionMatrixDisplay
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import brian_conn as bc
from brian_conn.plots.art import plot_search, plot_templates, plot_vigilance

X, y = load_wine(return_X_y=True, as_frame=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

# The estimator needs values in [0, 1], and `clip` keeps the test set within them.
pipeline = make_pipeline(MinMaxScaler(clip=True), bc.FuzzyARTMAP()).set_output(transform="pandas")
grid = {"fuzzyartmap__rho": [0, 0.5, 0.6, 0.7, 0.8, 0.9]}
search = GridSearchCV(pipeline, grid).fit(X_train, y_train)
scaler, classifier = search.best_estimator_
print(f"Vigilance {classifier.rho}: {classifier.n_categories_} categories")
print(f"Accuracy on the test set: {search.score(X_test, y_test):.2f}")
ConfusionMatrixDisplay.from_estimator(search, X_test, y_test)

plot_templates(classifier)
# The search that the first test pattern would cause in training.
explanation = classifier.explain(scaler.transform(X_test).iloc[0], y_test.iloc[0])
print(explanation.events)
plot_search(explanation)
plot_vigilance(scaler.transform(X_train), estimator=classifier, y=y_train)
plt.show()
