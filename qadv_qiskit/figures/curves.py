"""Accuracy against the attacker's budget."""

from typing import Any

import numpy as np

from qadv_qiskit.figures.style import BLUE, GREEN, GREY, ORANGE, Picture, tidy
from qadv_qiskit.numerics.rows import Array


def _columns(points: list[dict[str, float]]) -> Array:
    return np.array([[p[key] for key in ("level", "value", "low", "high")] for p in points]).T


def budget_chart(data: dict[str, Any]) -> Picture:
    """An audit's clean, attacked and certified accuracy against the budget, with intervals."""
    figure = Picture(figsize=(5.4, 3.3), layout="constrained")
    axes, kind = figure.subplots(), data["threat"]["kind"]
    certified, attacked = (_columns(data["curves"][name]) for name in ("certified", "attacked"))
    axes.axhline(data["clean"]["value"], color=GREY, linestyle="--", linewidth=1, label="Clean")
    errors = np.abs(attacked[2:] - attacked[1])
    levels, values = attacked[:2]
    axes.errorbar(levels, values, errors, fmt="o", color=ORANGE, markersize=5, label="Attacked")
    marker = "." if certified.shape[1] < 20 else ""
    axes.plot(*certified[:2], color=BLUE, marker=marker, label="Certified", zorder=3)
    axes.fill_between(certified[0], *certified[2:], color=BLUE, alpha=0.18, linewidth=0)
    if noise_free := data["curves"].get("noise_free"):
        axes.plot(*_columns(noise_free)[:2], ":", color=GREEN, marker=marker, label="Without noise")
    axes.axvline(data["threat"]["level"], color="#bbbbbb", linewidth=1, zorder=0)
    axes.locator_params(axis="x", nbins=5)
    if kind == "Fidelity":
        axes.invert_xaxis()
    label = "Least fidelity allowed" if kind == "Fidelity" else f"{kind} budget"
    tidy(axes, label, "Accuracy", percent=True)
    figure.legend(loc="outside upper center", ncols=4, frameon=False, columnspacing=1)
    return figure


def radius_chart(proved: Array, found: Array, norm: str) -> Picture:
    """The share of samples whose proved radius, and whose nearest example, is past each budget."""
    figure = Picture(figsize=(5.4, 3.3), layout="constrained")
    axes, both = figure.subplots(), np.concatenate([proved, found])
    budgets = np.linspace(0, 1.05 * both[np.isfinite(both)].max(initial=0) or 1, 400)
    for radii, style in (
        (found, {"color": ORANGE, "linewidth": 3, "label": "Attacked"}),
        (proved, {"color": BLUE, "label": "Certified"}),
    ):
        shares = 1 - np.searchsorted(np.sort(radii), budgets, side="right") / len(radii)
        axes.plot(budgets, shares, **style)
    tidy(axes, f"{norm} budget", "Accuracy", percent=True)
    axes.legend(frameon=False)
    return figure
