import json
import re
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

import qadv_qiskit as qa
from tests import reference


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_numbers_are_those_of_attack_and_certify(digits, digits_clf):
    report, proof = qa.audit(digits_clf, *digits[2:]), qa.certify(digits_clf, *digits[2:])
    data = json.loads(report.save("report.json").read_text())
    assert report.clean_accuracy == digits_clf.score(*digits[2:])
    assert (
        report.attacked_accuracy
        == report.certified_accuracy
        == proof.robust_accuracy(qa.Fidelity(0.9))
    )
    for point in data["curves"]["attacked"] + data["curves"]["certified"]:
        assert point["value"] == proof.robust_accuracy(qa.Fidelity(point["level"]))
    wilson = binomtest(int(proof.robust(qa.Fidelity(0.9)).sum()), 89).proportion_ci(method="wilson")
    assert (data["certified"]["low"], data["certified"]["high"]) == pytest.approx(wilson)
    assert sum(entry["samples"] for entry in data["classes"]) == 89
    assert data["weakest"][0]["row"] == np.where(proof.correct, proof.infidelity, 1).argmin()


def test_the_page_is_self_contained_and_labels_stay_text(digits):
    names = np.array(["<b>", '</script>"$\\x$'])
    clf = qa.QuantumClassifier(3, reps=1, random_state=0).fit(digits[0], names[digits[1]])
    report = qa.audit(clf, digits[2].reshape(-1, 8, 8), names[digits[3]], title="<i>t</i>")
    html = report.save("report.html").read_text("utf-8")
    page = Page(html)
    tags = [tag for tag, _ in page.tags]
    assert (
        not {"b", "i", "link"} & set(tags) and tags.count("script") == 1 and tags.count("img") == 19
    )
    assert all(
        attributes["src"].startswith("data:") for tag, attributes in page.tags if tag == "img"
    )
    assert all(text in page.text for text in (*names, "<i>t</i>"))
    assert page.text.index(report.verdict) < page.text.index("By class")
    embedded = json.loads(re.search(r'id="qadv-report">(.*)</script>', html)[1])
    assert embedded == json.loads(report.to_json())
    assert Page(report._repr_html_()).tags[0][1]["srcdoc"] == html


def test_an_angle_model_gets_bounds_and_tables(rng):
    model, X = reference.angle_model(), rng.uniform(0, 1, (40, 2))
    report = qa.audit(model, X, model.predict(X), min_robust_accuracy=0.999)
    assert report.data["threat"]["kind"] == "Linf" and report.passed is False
    assert report.robust_accuracy == report.certified_accuracy <= report.attacked_accuracy < 1
    curve = [point["value"] for point in report.data["curves"]["attacked"]]
    assert curve == sorted(curve, reverse=True)
    assert "<th>Change</th>" in report.html


def test_an_audit_on_circuits_reports_its_cost(digits, digits_clf):
    arguments, engine = (
        (digits_clf, digits[2][:3], digits[3][:3]),
        qa.load_engine("aer", shots=512, seed=0),
    )
    report = qa.audit(*arguments, engine=engine)
    assert (
        0 < report.data["usage"]["shots"] <= qa.audit(*arguments, engine=engine, dry_run=True).shots
    )
    assert not report.data["exact"] and "shots" in Page(report.html).text
    assert not list(Path().iterdir())


def test_named_features_are_shown_by_name_and_as_text(rng):
    X = pd.DataFrame(rng.random((40, 2)) + 0.1, columns=["<i>width", "height"])
    y = X["height"] > X["<i>width"]
    clf = qa.QuantumClassifier(reps=1, random_state=0).fit(X, y)
    for rows in (X, X.to_numpy()):
        assert "<td>&lt;i&gt;width</td>" in qa.audit(clf, rows, y).html
