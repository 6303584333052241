import os
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import qadv_qiskit as qa
from qadv_qiskit.cli import main
from qadv_qiskit.reports.paper.figures import Band, sample_grid
from qadv_qiskit.reports.paper.folder import staged
from qadv_qiskit.reports.paper.methods_table import EQUAL_ERROR, measure_methods
from tests import reference

NAMES = ("a.png", "b.qadv", "results.json")


def write_run(text, **options):
    with staged(Path("out"), **options) as draft:
        for name in NAMES:
            (draft / name).write_text(text)


def contents(folder="out"):
    return {
        str(p.relative_to(folder)): p.is_file() and p.read_text() for p in Path(folder).rglob("*")
    }


def test_earlier_runs_are_kept_unless_overwritten():
    write_run("first")
    Path("out/notes.txt").write_text("mine")
    write_run("second")
    write_run("third")
    write_run("fourth", overwrite=True)
    assert contents("out/earlier-1") == dict.fromkeys(NAMES, "first")
    assert contents("out/earlier-2") == dict.fromkeys(NAMES, "second")
    assert sorted(os.listdir("out")) == sorted([*NAMES, "earlier-1", "earlier-2", "notes.txt"])
    assert [contents()[name] for name in (*NAMES, "notes.txt")] == ["fourth"] * 3 + ["mine"]


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize("moves_made", range(1, 7))
def test_an_interrupt_at_any_move_leaves_the_earlier_run(moves_made, overwrite, monkeypatch):
    write_run("old")
    replace, seen = os.replace, []

    def interrupted(source, target):
        replace(source, target)
        seen.append({contents().get(name) for name in NAMES} - {None})
        if len(seen) == moves_made:
            raise KeyboardInterrupt

    monkeypatch.setattr(os, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_run("new", overwrite=overwrite)
    assert contents() == dict.fromkeys(NAMES, "old")
    assert max(map(len, seen)) == 1  # so a kill would have left no mixture either


def interrupt(*arguments, **options):
    raise KeyboardInterrupt


def test_an_interrupted_run_leaves_the_folder_as_it_was(monkeypatch):
    Path("out").mkdir()
    Path("out/table1.md").write_text("old")
    monkeypatch.setattr(
        "qadv_qiskit.reports.paper.experiment.Experiment._measured_attacks", lambda _: {}
    )
    monkeypatch.setattr("qadv_qiskit.reports.paper.experiment.measure_methods", lambda *_: [])
    monkeypatch.setattr("qadv_qiskit.reports.paper.experiment.harden", interrupt)
    np.savez("data.npz", X=np.tile(np.eye(2), (8, 1)) + 0.1, y=[0, 1] * 8)
    result = CliRunner().invoke(
        main, ["run", "--data", "data.npz", "--engine", "exact", "--out", "out"]
    )
    assert (result.exit_code, contents()) == (130, {"table1.md": "old"})


@pytest.mark.parametrize("name", main.commands)
def test_ctrl_c_has_status_130(name, monkeypatch):
    monkeypatch.setattr(main.commands[name], "callback", interrupt)
    arguments = ["model", "data"] if name == "audit" else []
    result = CliRunner().invoke(main, [name, *arguments])
    assert (result.exit_code, result.output.strip()) == (130, "Interrupted.")


def test_the_shots_given_for_equal_error_reach_it(rng):
    model, row = reference.amplitude_model(2), rng.normal(size=4)
    exact = qa.input_gradient(model, [row]).values
    lines = measure_methods(model, row, seed=0)[1:]
    for method, line in zip(("finite-difference", "hadamard", "echo"), lines, strict=True):
        shots = line["shots_at_equal_error"] // line["circuits"]
        engine = qa.load_engine("aer", gradient=method, shots=shots, seed=1)
        errors = qa.input_gradient(model, [row] * 40, engine).values - exact
        typical = np.sqrt((errors**2).sum() / 40) / np.linalg.norm(exact)
        assert typical == pytest.approx(EQUAL_ERROR, rel=0.25)


@pytest.mark.parametrize("ends", [(-0.7, 1.8), (0, 1), (-0.1, 0.5), (0.2, 30)])
def test_every_value_drawn_has_a_colour_of_its_own(ends):
    row = np.linspace(*ends, 16)
    figure = sample_grid([Band("Examples", row[None], ["0 classified as 1"])], (4, 4), (0, 1))
    [image] = [image for axes in figure.axes for image in axes.images]
    assert image.get_array().ravel().tolist() == row.tolist()
    assert image.norm.vmin <= ends[0] and image.norm.vmax >= ends[1]
    assert len({tuple(colour) for colour in image.to_rgba(row)}) == 16
    assert image.colorbar is not None
