import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from qiskit import qasm2

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from tests import reference


def qadv(arguments, status=0):
    result = CliRunner().invoke(main, arguments.split(), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result.output


def test_the_default_run():
    assert "Certified" in qadv("run")
    folder = Path("qadv-results")
    results = json.loads((folder / "results.json").read_text())
    assert [path.name[:4] for path in sorted(folder.glob("*.png"))] == [
        f"fig{n}" for n in range(2, 9)
    ]
    assert [row["circuits"] for row in results["table1"]] == [0, 128, 64, 1]
    assert all(all(found["success"]) for found in results["measured_attacks"].values())
    models = results["models"]
    assert all(model["attacked_in_range"] >= model["certified"] for model in models.values())
    assert (
        models["hardened"]["certified"]
        > models["plain"]["certified"]
        > models["paper_defence"]["certified"]
    )
    assert f"exactly {models['hardened']['certified']:.1%}" in qadv(
        f"audit {folder}/hardened.qadv digits"
    )
    assert (folder / "report.html").read_text("utf-8").count("<img") == 19


def test_a_run_on_a_users_table_with_three_classes(rng):
    y = np.repeat(["$a^$", "b", "c", "d"], 8)
    X = np.eye(4)[np.arange(32) // 8] + 0.1 * rng.normal(size=(32, 4))
    pd.DataFrame(X).add_prefix("f").assign(kind=y).to_csv(
        "mine.csv", sep=";", decimal=",", index=False
    )
    qadv("run --data mine.csv --classes $a^$ B c --engine exact --out there")
    assert json.loads(Path("there/results.json").read_text())["classes"] == ["$a^$", "b", "c"]
    frame = pd.read_csv("mine.csv", sep=";", decimal=",")[:24]
    frame.to_csv("same.csv", index=False)
    frame[frame.columns[::-1]].to_csv("reordered.csv", index=False)
    assert qadv("audit there/plain.qadv same.csv") == qadv("audit there/plain.qadv reordered.csv")


def test_auditing_a_circuit_file_for_ci(rng):
    model, X = reference.amplitude_model(2, "XZ", classes=["up", "down"]), rng.normal(size=(30, 4))
    qasm2.dump(model.bound_circuit, "model.qasm")
    pd.DataFrame(X).assign(Side=model.predict(X)).to_csv("data.tsv", sep="\t", index=False)
    robust = qa.certify(model, X, model.predict(X)).robust_accuracy(qa.Fidelity(0.99))
    command = (
        "audit model.qasm data.tsv --label side --observable xz --classes up,down --fidelity 0.99"
    )
    assert "Passed" in qadv(f"{command} --min-robust-accuracy {robust}")
    assert "Failed" in qadv(
        f"{command} --min-robust-accuracy {robust + 0.01} --out r.json", status=1
    )
    assert json.loads(Path("r.json").read_text())["certified"]["value"] == robust
    assert "would refuse" in qadv(f"{command} --engine fake_boston --max-qpu-seconds 5 --dry-run")
    assert "would overwrite" in qadv(f"{command} --out data.tsv", status=2)
    assert "not one of the model's classes" in qadv("audit model.qasm data.tsv", status=2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --engine aeer", "Did you mean 'aer'"),
        ("run --classes 0 12", "classes must be among"),
        ("run --classes 4", "at least two classes"),
        ("run --data minst", "Did you mean 'mnist'"),
        ("audit nothing.qadv digits", "Cannot read nothing.qadv"),
    ],
)
def test_errors_are_one_line_and_write_nothing(arguments, message):
    assert message in qadv(arguments, status=2).splitlines()[-1]
    assert not os.listdir()


def test_backends():
    assert all(name in qadv("backends") for name in ("exact", "aer", "fake_boston", "cap 60 s"))
    assert "156 qubits" in qadv("backends fake_boston")


def test_heavy_libraries_load_only_when_used():
    script = """
import sys, qadv_qiskit as qa, qadv_qiskit.cli
assert not {"qiskit", "numpy"} & set(sys.modules)
[getattr(qa, name) for name in qa.__all__]
heavy = {"qiskit_aer", "qiskit_ibm_runtime", "qiskit_machine_learning", "matplotlib"}
assert not heavy & set(sys.modules)
"""
    root = {"PYTHONPATH": str(Path(__file__).parents[1])}
    assert subprocess.run([sys.executable, "-c", script], env=os.environ | root).returncode == 0


@pytest.fixture
def angle_files(rng):
    model, X = reference.angle_model(3), rng.random((30, 3)).round(3)
    qa.save(model, "angles.qadv")
    table = np.column_stack([np.arange(1, 31), X, model.predict(X)])
    np.savetxt("rows.csv", table, "%g", ",", header="Id,a,b,c,label", comments="")
    return model, X, model.predict(X)


def test_an_undecided_audit_has_its_own_status(angle_files):
    low, high = qa.audit(*angle_files, qa.Linf(0.04), effort=0).robust_range
    assert low < high - 0.02
    command = f"audit angles.qadv rows.csv --linf 0.04 --min-robust-accuracy {high - 0.02}"
    assert "To settle it, raise effort" in qadv(f"{command} --effort 0", 3)
    assert "on the attack alone" in qadv(f"{command} --effort 0 --accept-attack")
    assert "Passed the required" in qadv(command)


@pytest.mark.parametrize(
    ("options", "threat"),
    [
        ("--linf 0.1,0,0.02 --bounds 0,0,-1 1", qa.Linf([0.1, 0, 0.02], bounds=([0, 0, -1], 1))),
        ("--linf 0.05 --freeze B,3", qa.Linf([0.05, 0, 0])),
        ("--l2 0.05 --scale 1,2,3 --freeze a", qa.L2(0.05, scale=[0, 2, 3])),
    ],
)
def test_budgets_for_each_feature(angle_files, options, threat):
    qadv(f"audit angles.qadv rows.csv {options} --budgets 0.01,0.02 --out out.json")
    report = qa.load_report("out.json")
    assert report.data["threat"]["text"] == repr(threat) and len(report.to_frame()) == 3
    assert report.certified_accuracy == qa.certify(*angle_files).robust_accuracy(threat)


def test_an_extra_column_is_never_taken_for_a_feature(angle_files):
    assert "4 features, but the model takes 3" in qadv(
        "audit angles.qadv rows.csv --columns Id,a,b,c", 2
    )
