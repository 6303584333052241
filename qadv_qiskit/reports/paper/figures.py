"""The paper's figures."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.colors import Colormap, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from qiskit.circuit import Gate, QuantumCircuit
from qiskit.circuit.library import efficient_su2

from qadv_qiskit.figures.style import BLUE, GREEN, ORANGE, tidy
from qadv_qiskit.gradients.kappa import kappa_circuit
from qadv_qiskit.models.model import Model
from qadv_qiskit.numerics.rows import Array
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
    read = [
        q for q in range(width) if any(term[-1 - q] != "I" for term in model.readout.paulis.terms)
    ]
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
    circuit = kappa_circuit(model, row, 1, term=model.readout.paulis.terms[0])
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


class Band(NamedTuple):
    """One line of pictures: a heading, some rows, and a caption for each."""

    heading: str
    rows: Array
    captions: Sequence[str]


def _colour_scale(values: Array, data_range: tuple[float, float]) -> tuple[Colormap, Normalize]:
    """White to black over the data's range, with blues below it and reds above it."""
    low, high = data_range
    stops = [(low, "white"), (high, "black")]
    if values.min() < low:
        stops.insert(0, (values.min(), "#1f77d0"))
    if values.max() > high:
        stops.append((values.max(), "#ff3b1f"))
    norm = Normalize(stops[0][0], stops[-1][0])
    positions = [(float(norm(value)), colour) for value, colour in stops]
    return LinearSegmentedColormap.from_list("features", positions, N=4096), norm


def sample_grid(
    bands: Sequence[Band], shape: tuple[int, ...] | None, data_range: tuple[Any, Any]
) -> Figure:
    """Figs. 4 and 6: rows as images of some shape, or else as lines. No value is clipped.

    Args:
        data_range: The least and the greatest value in the data, of all features or of each.
    """
    pixel_range = float(np.min(data_range[0])), float(np.max(data_range[1]))
    columns = len(bands[0].rows)
    figure = Figure(figsize=(2.1 * max(columns, 3) + 0.8, 2.6 * len(bands)), layout="constrained")
    colours, norm = _colour_scale(np.concatenate([band.rows.real for band in bands]), pixel_range)
    for strip, band in zip(figure.subfigures(len(bands), squeeze=False).flat, bands, strict=True):
        strip.suptitle(band.heading, parse_math=False)
        panels = strip.subplots(1, columns, squeeze=False, sharey=True)[0]
        for axes, row, caption in zip(panels, band.rows, band.captions, strict=True):
            if shape is None:
                axes.fill_between(range(len(row)), *data_range, color="#e6e6e6")
                axes.locator_params(axis="x", integer=True)
                axes.plot(row, color=BLUE, marker="." if len(row) < 40 else "")
            else:
                image = axes.imshow(row.reshape(shape), cmap=colours, norm=norm)
                axes.set(xticks=[], yticks=[])
            lines = (textwrap.fill(line, 22) for line in caption.splitlines())
            axes.set_xlabel("\n".join(lines), parse_math=False)
        if shape is None:
            panels[0].set_ylabel("Value; data in grey")
        else:
            ticks = sorted({*pixel_range, *_ends_apart_from(pixel_range, norm)})
            strip.colorbar(image, ax=panels, ticks=ticks, format="%.3g", label="Pixel value")
    return figure


def _ends_apart_from(data_range: tuple[float, float], norm: Normalize) -> list[float]:
    """The ends of a colour scale, where their labels would not cover those of the data's range."""
    pairs = zip((0.0, 1.0), data_range, strict=True)
    return [float(norm.inverse(end)) for end, value in pairs if abs(norm(value) - end) > 0.08]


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
