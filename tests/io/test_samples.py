from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from qadv_qiskit.io.samples import read_samples, read_split

CLEAN = "width,height,label\n1.5,-2,café\n0.25,1000,dog\n3,4e-2,café\n"
ROWS, LABELS = [[1.5, -2], [0.25, 1000], [3, 0.04]], ["café", "dog", "café"]


def read(text, *arguments, encoding="utf-8", **options):
    Path("data.csv").write_bytes(text.encode(encoding))
    return read_samples("data.csv", *arguments, **options)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1000", "1.000,0"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace("label", "LABEL").replace("\n3,4e-2,café", "\n3,4E-2,Café"),
        CLEAN.replace("1000", '"1,000"').replace("-2", "−2"),
        CLEAN.partition("\n")[2],
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", ",remark\n"),
        CLEAN.replace("height", "y"),
        "Report,2026,Q1\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My measurements,,\nExported,2026\n\n" + CLEAN,
        "# a comment\n" + CLEAN + "# the end\n",
        pd.DataFrame(ROWS).assign(label=LABELS).to_csv(),
        pd.DataFrame(ROWS).assign(kind=LABELS).to_csv(index=False, quoting=1),
    ],
)
def test_tables_as_people_save_them(text):
    found = read(text)
    assert (found.rows.tolist(), found.labels.tolist()) == (ROWS, LABELS)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused_with_the_remedy(encoding):
    with pytest.raises(ValueError, match="CSV UTF-8"):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1000", ""), "line 3, column 'height': '' is not a finite number"),
        (CLEAN.replace("1000", "NaN"), "line 3, column 'height'"),
        (CLEAN.replace("1.5", "n/a"), "line 2, column 'width'"),
        (CLEAN.replace("dog", ""), "line 3: the label is missing"),
        (CLEAN.replace("dog", "#DIV/0!"), "line 3: the label is missing"),
        (CLEAN.replace("1.5,-2,", ",,"), "line 2, column"),
        (CLEAN.replace("label\n", "label\ncm,cm,\n"), "line 2"),
        (CLEAN.replace("dog", "dog,7"), "line 3: expected 3 cells"),
        ("a;b;label\n1.234;2;x\n5;6;z\n", "thousands or decimals"),
        ("a;b;label\n1.5;2,5;x\n5;6;z\n", "another decimal mark"),
        ("a,b,c\n1,2,0\n3,4,1\n", "Cannot tell which column"),
        ("a,b,label\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_choosing_the_label_and_matching_a_model():
    text = "a,Kind,b\n1,1.0,2\n3,0,4\n"
    for label in ("kind", "2", "-2"):
        assert read(text, label).labels.tolist() == [1, 0]
    found = read(text, "kind", classes=np.array([False, True]), columns=["B", "a"])
    assert (found.rows.tolist(), found.labels.tolist()) == ([[2, 1], [4, 3]], [True, False])
    assert read(CLEAN, classes=np.array(["CAFÉ", "Dog"])).labels.tolist() == ["CAFÉ", "Dog", "CAFÉ"]
    with pytest.raises(ValueError, match="Did you mean 'Kind'"):
        read(text, "kin")


def test_npz_files():
    images, labels = np.arange(32.0).reshape(8, 2, 2), np.array(["a", "b"] * 4)
    np.savez("whole.npz", X=images, y=labels)
    np.savez(
        "split.npz", x_train=images[:6], y_train=labels[:6], x_test=images[6:], y_test=labels[6:]
    )
    assert read_samples("whole.npz").rows.shape == (8, 4)
    for found in (
        read_samples("split.npz").rows,
        read_split("split.npz")[0][2],
        read_split("whole.npz")[0][2],
    ):
        assert found.tolist() == images[6:].reshape(2, 4).tolist()
    np.savez("odd.npz", a=images)
    np.savez("pickled.npz", X=images, y=labels.astype(object))
    for name, message in (
        ("odd.npz", "needs arrays X and y"),
        ("pickled.npz", "Cannot read"),
        ("no.npz", "Cannot read"),
    ):
        with pytest.raises(ValueError, match=message):
            read_samples(name)
