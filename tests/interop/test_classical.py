import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import qadv_qiskit as qa


def test_on_a_linear_model_the_attack_is_the_best_there_is(digits):
    X, y, X_test, y_test = digits
    linear = LogisticRegression().fit(X, y)
    margins = linear.decision_function(X_test) * (2 * y_test - 1)
    eps = float(np.mean(margins) / np.abs(linear.coef_).sum())
    found = qa.attack(linear, X_test, y_test, qa.Linf(eps), seed=0)
    assert found.robust.tolist() == (margins > np.mean(margins)).tolist()


@pytest.mark.parametrize(
    "classifier",
    [
        make_pipeline(StandardScaler(), SVC()),
        SVC(decision_function_shape="ovo"),
        SVC(kernel="linear"),
        LogisticRegression(max_iter=500),
        GaussianNB(),
        RandomForestClassifier(5, random_state=0),
    ],
)
def test_examples_fool_the_classifier_itself(classifier):
    iris = load_iris(as_frame=True)
    X, y = iris.data, iris.target_names[iris.target]
    classifier.fit(X, y)
    found = qa.attack(classifier, X[::6], y[::6], qa.Linf(0.6), seed=0)
    answers = classifier.predict(pd.DataFrame(np.asarray(found.examples), columns=X.columns))
    assert answers.tolist() == found.predictions.tolist()
    assert found.robust_accuracy < 0.5


def test_examples_transfer_to_a_quantum_model(digits, digits_clf):
    X, y, X_test, y_test = digits
    source = LogisticRegression().fit(X, y)
    found = qa.attack(source, X_test, y_test, qa.Linf(0.4), judge=digits_clf, seed=0)
    assert found.robust_accuracy == digits_clf.score(found.examples, y_test) < 0.5
    options = {"judge": digits_clf, "engine": "aer", "dry_run": True}
    assert qa.attack(source, X_test[:2], y_test[:2], qa.Linf(0.4), **options).circuits > 0
    with pytest.raises(ValueError, match="not fitted"):
        qa.attack(LogisticRegression(), X_test, y_test, qa.Linf(0.4))


def test_pytorch_and_pennylane_are_not_imported_for_other_models():
    script = """
import sys, qadv_qiskit as qa
from qiskit import QuantumCircuit
from sklearn.linear_model import LogisticRegression
X, y = [[1.0, 0.2], [0.2, 1.0]], [0, 1]
for model in (qa.Model(QuantumCircuit(1), "Z"), LogisticRegression().fit(X, y)):
    qa.audit(model, X, y, qa.Linf(0.1))
assert not {"torch", "pennylane"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])
