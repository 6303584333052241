import unicodedata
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
        CLEAN + "4.75,998.04,Total\n",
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("word", ["café", "Größe", "niño €", "’µ°’", "ÅÄÖ"])
@pytest.mark.parametrize("plain_rows", [0, 3000])
def test_the_encodings_that_excel_writes(encoding, word, plain_rows):
    text = "a\tb\tlabel\r\n" + "1.5\t-2\tdog\r\n" * plain_rows + f"3\t4\t{word}\r\n"
    found = read(text, encoding=encoding)
    assert (found.rows[-1].tolist(), found.labels[-1]) == ([3, 4], word)


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_every_format_gives_the_same_samples(suffix, rng):
    frame = pd.DataFrame(rng.normal(size=(12, 2)).round(12), columns=["400", "410"])
    frame = frame.assign(count=rng.integers(5, size=12), species=["rosé", "red"] * 6)
    frame.insert(0, "Id", range(101, 113))
    write = {"csv": "to_csv", "xlsx": "to_excel", "parquet": "to_parquet"}[suffix]
    getattr(frame, write)(f"data.{suffix}")
    found = read_samples(f"data.{suffix}")
    assert found.names == ["400", "410", "count"]
    np.testing.assert_allclose(found.rows, frame[found.names].to_numpy(), rtol=1e-13)
    assert found.labels.tolist() == frame.species.tolist()

    frame.loc[3, "410"] = np.nan
    getattr(frame, write)(f"data.{suffix}")
    with pytest.raises(ValueError, match="column '410': '' is not a finite number"):
        read_samples(f"data.{suffix}")
    Path(f"cut.{suffix}").write_bytes(Path(f"data.{suffix}").read_bytes()[:20])
    with pytest.raises(ValueError, match=f"cut.{suffix}"):
        read_samples(f"cut.{suffix}")


def test_a_workbook_with_a_sheet_of_notes_and_a_title(caplog):
    with pd.ExcelWriter("book.xlsx") as book:
        pd.DataFrame(["Measured in May"]).to_excel(book, sheet_name="Notes")
        table = pd.DataFrame(ROWS, columns=["a", "b"]).assign(kind=LABELS)
        table.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
        book.sheets["Data"]["A1"] = "Samples"
    assert read_samples("book.xlsx").rows.tolist() == ROWS
    assert "'Data'" in caplog.text


@pytest.mark.parametrize(
    ("name", "values", "kept"),
    [
        ("Id", range(1, 13), False),
        ("id", [842302 + 17 * n**2 for n in range(12)], False),
        ("PassengerId", range(892, 904), False),
        ("patient_id", [7, 9] * 6, False),
        ("Sample ID", [f"s{n}" for n in range(12)], False),
        ("n", range(12), False),
        ("Nummer", [5, 3, 12, 1, 2, 4, 6, 7, 11, 10, 9, 8], False),
        ("Id", np.linspace(0.1, 0.9, 12), True),  # a drain current
        ("year", range(2000, 2012), True),
        ("acid", [1, 2, 3] * 4, True),
    ],
)
@pytest.mark.parametrize("separator", ",;")
def test_a_column_that_identifies_the_rows_is_no_feature(name, values, kept, separator, caplog):
    frame = pd.DataFrame({name: values, "a": [0.5, 7] * 6, "kind": ["p"] * 6 + ["q"] * 6})
    frame.to_csv("data.csv", index=False, sep=separator)
    assert read_split("data.csv")[1] == ([name, "a"] if kept else ["a"])
    assert (repr(name) in caplog.text) != kept


def test_columns_are_chosen_or_dropped_by_name_or_number():
    text = "Id,a,b,note,kind\n1,2,3,x,p\n2,5,,y,q\n"
    assert read(text, "kind", columns=["A", "id"]).rows.tolist() == [[2, 1], [5, 2]]
    assert read(text, drop=["b", "note"]).names == ["a"]
    assert read(text, "kind", fitted_on=["a", "Id"]).rows.tolist() == [[2, 1], [5, 2]]
    assert read("1,2,p\n3,4,p\n", drop=["1"], fitted_on=["a"]).rows.tolist() == [[2], [4]]
    for options, message in [
        ({"drop": ["nte"]}, "Did you mean 'note'"),
        ({"columns": ["a", "kind"]}, "holds the labels"),
        ({"columns": ["note"]}, "'x' is not a finite number"),
        ({"fitted_on": ["a", "c"]}, "lacks the column 'c'"),
    ]:
        with pytest.raises(ValueError, match=message):
            read(text, "kind", **options)


@pytest.mark.parametrize(
    "header", ["400,410,420,species", "650,410.5,520,species", "R,410,420,Art", "1,2,3,kind"]
)
@pytest.mark.parametrize("labels", [("oak", "elm"), (0, 1)])
@pytest.mark.parametrize("title", ["", "Spectra\n", "Band,in,nm,\n"])
def test_a_header_of_numbers_is_no_sample(header, labels, title):
    body = "".join(f"0.{n}5,0.2,0.3,{labels[n % 2]}\n" for n in range(6))
    found = read(f"{title}{header}\n{body}", "-1")
    assert (found.names, len(found.rows)) == (header.split(",")[:3], 6)
    assert len(read(f"400,410,420,{labels[0]}\n{body}", "-1").rows) == 7


@pytest.mark.parametrize("blank", ["NA", "", "?", "null", "#N/A", "-"])
@pytest.mark.parametrize("count", [60, 1500])
def test_a_column_that_starts_with_no_values_is_not_text(blank, count):
    text = "a,b,kind\n" + f"0.5,{blank},p\n" * count + "0.5,2,q\n" * 5
    message = f"line 2, column 'b'.*{count:,} such cells, the last in line {count + 1}"
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize("word", ["rosé", "Ångström", "한글"])
def test_accents_match_however_they_are_encoded(word):
    forms = [unicodedata.normalize(form, word) for form in ("NFC", "NFD")]
    for written, known in (forms, forms[::-1]):
        text = f"{written},b,label\n1,2,{written}\n3,4,{known}\n5,6,red\n"
        found = read(text, classes=np.array([known, "red"]), fitted_on=["b", known])
        assert (found.labels.tolist(), found.rows[0].tolist()) == ([known, known, "red"], [2, 1])
        assert read(text).labels.tolist() == [forms[0], forms[0], "red"]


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
        ("a,b,label\n1,5%,x\n2,7.5%,z\n", "line 2, column 'b': '5%'"),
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
