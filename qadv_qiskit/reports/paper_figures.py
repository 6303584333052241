"""The paper's figures."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import efficient_su2

from qadv_qiskit.gradients.kappa import kappa_circuit
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
from qadv_qiskit.reports.pictures import BLUE, GREEN, ORANGE, tidy
from qadv_qiskit.training.loop import History

MODEL_NAMES = {"plain": "Paper's model", "paper_defence": "Paper's defence", "hardened": "Hardened"}
_COLOURS = dict(zip(MODEL_NAMES, (BLUE, ORANGE, GREEN), strict=True))


def _drawn(circuit: QuantumCircuit, title: str) -> Figure:
    figure = Figure(figsize=(4 + 0.62 * circuit.depth(), 1 + 0.62 * circuit.num_qubits))
    axes = figure.subplots()
    circuit.draw("mpl", ax=axes, fold=-1, style="iqp")
    axes.set_title(title)
    return figure


def classifier_circuit(model: Model, reps: int) -> Figure:
    """Fig. 2: the encoding, the first layer of U(θ), the rest of it, and the measurement."""
    width = model.num_qubits
    read = [q for q in range(width) if any(term[-1 - q] != "I" for term in model.readout.terms)]
    circuit = QuantumCircuit(width, len(read))
    circuit.append(Gate("encoding", width, [], "amplitude\nencoding"), range(width))
    circuit.compose(efficient_su2(width, reps=1, skip_final_rotation_layer=True), inplace=True)
    circuit.append(
        Gate("rest", width, [], f"{reps - 1} more layers,\nthen RY and RZ"), range(width)
    )
    circuit.measure(read, range(len(read)))
    return _drawn(circuit, f"The classifier: {width} qubits, {len(model.weights)} weights")


def hadamard_circuit(model: Model, row: Array) -> Figure:
    """Fig. 5: the test for one component."""
    circuit = kappa_circuit(model, row, 1, term=model.readout.terms[0])
    return _drawn(circuit, "The Hadamard test: ⟨Z⟩ on the ancilla is κᵢ/2")


def training_curves(history: History, title: str) -> Figure:
    """Figs. 3 and 7: each batch's loss and accuracy, and their running means."""
    figure = Figure(figsize=(9, 3.3), layout="constrained")
    for axes, (name, values) in zip(figure.subplots(1, 2), history.items(), strict=True):
        steps, window = np.arange(1, len(values) + 1), max(1, len(values) // 15)
        means = np.convolve(values, np.ones(window))[: len(values)] / np.minimum(steps, window)
        axes.plot(steps, values, color=BLUE, alpha=0.25, linewidth=1, label="Each batch")
        axes.plot(steps, means, color=BLUE, label=f"Mean of the last {window}")
        tidy(axes, "Training step", name.capitalize(), percent=name == "accuracy")
    figure.axes[0].legend(frameon=False)
    figure.suptitle(title)
    return figure


def sample_grid(
    grid: Sequence[tuple[str, Array, Sequence[str]]], shape: tuple[int, ...] | None, top: float
) -> Figure:
    """Figs. 4 and 6. Each line of `grid` has a heading, some rows, and a caption for each."""
    columns = len(grid[0][1])
    figure = Figure(figsize=(2.1 * max(columns, 3), 2.6 * len(grid)), layout="constrained")
    for band, (heading, rows, captions) in zip(
        figure.subfigures(len(grid), squeeze=False).flat, grid, strict=True
    ):
        band.suptitle(heading, parse_math=False)
        for axes, row, caption in zip(
            band.subplots(1, columns, squeeze=False).flat, rows, captions, strict=True
        ):
            if shape is None:
                axes.plot(row, color=BLUE, marker="." if len(row) < 40 else "")
            else:
                axes.imshow(row.reshape(shape), cmap="gray_r", vmin=0, vmax=top)
                axes.set(xticks=[], yticks=[])
            lines = (textwrap.fill(line, 22) for line in caption.splitlines())
            axes.set_xlabel("\n".join(lines), parse_math=False)
    return figure


def accuracy_against_fidelity(curves: dict[str, Any]) -> Figure:
    """Fig. 8: the paper's reading beside the honest one."""
    figure = Figure(figsize=(10, 3.9), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    fidelity = curves["fidelity"]
    for key, name in MODEL_NAMES.items():
        colour = _COLOURS[key]
        left.plot(
            fidelity, curves["first_models_examples"][key], "o-", color=colour, ms=4, label=name
        )
        right.plot(
            fidelity, curves["fresh_step"][key], "o", color=colour, ms=4, mfc="white", zorder=3
        )
        right.plot(fidelity, curves["certified"][key], color=colour)
    right.plot([], [], "o", color="black", ms=4, mfc="white", label="One fresh step")
    right.plot([], [], color="black", label="Certified, exact")
    left.set_title("The paper's reading: the first model's examples")
    right.set_title("The honest one: each model attacked afresh")
    left.invert_xaxis()
    for axes in (left, right):
        tidy(axes, "Fidelity", "Accuracy" if axes is left else "", percent=True)
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure
