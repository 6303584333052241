"""The public way to a certificate."""

from typing import Any

from qadv_qiskit.certificates.certificate import Certificate
from qadv_qiskit.engines.factory import EXACT
from qadv_qiskit.errors import InputError, check_choice, check_count, check_number
from qadv_qiskit.interop.targets import read_subject


def certify(
    model: Any,
    X: Any,
    y: Any,
    *,
    states: str | None = None,
    effort: int | None = None,
    shots: int | None = None,
    confidence: float = 0.99,
    progress: bool | None = None,
) -> Certificate:
    """Prove which samples no attack can make wrong, and find examples for the others.

    Args:
        model: A `Model`, or a fitted classifier, Pipeline, kernel machine or hybrid network.
        X: Rows as the model's own `predict` takes them, or quantum states.
        y: Their labels.
        states: What the attacker of an amplitude-encoded model may prepare: "real" amplitudes or
            any "complex" state. By default, any state if X holds complex numbers or states.
        effort: The most boxes that branch and bound spends on one sample. It counts work and not
            time, so results repeat. By default it suits the size of the model.
        shots: Certify the prediction from this many shots a circuit, and not the exact one.
        confidence: With `shots`, the least probability that the prediction at a point is right.
        progress: Show a bar. With None, only on a terminal or in a notebook.

    Returns:
        A `Certificate`, which answers for any threat by the tightest method that applies.

    Raises:
        InputError: If the rows or labels do not fit the model, or it has no certificate.
        SizeError: If the model is too large to simulate.

    Example:
        >>> import qadv_qiskit as qa
        >>> from qiskit import QuantumCircuit
        >>> proof = qa.certify(qa.Model(QuantumCircuit(1), "Z"), [[1, 0], [1, 0.9]], [0, 0])
        >>> proof.robust(qa.Fidelity(0.9)).tolist()
        [True, False]
    """
    subject = read_subject(model, X, EXACT)
    core, rows = subject.target.model, subject.rows
    if core is None:
        raise InputError(f"This classifier has no certificate: {subject.target.why_no_model}.")
    if states is None:
        states = "complex" if subject.are_states else "real"
    check_choice("states", states, ("real", "complex"))
    if rows.dtype.kind == "c" and states == "real":
        raise InputError('X holds complex states, so certify it with states="complex".')
    if not 0.5 <= check_number("confidence", confidence) < 1:
        raise InputError(f"confidence must be at least 0.5 and below 1, got {confidence!r}.")
    return Certificate(
        core,
        rows.astype(complex if states == "complex" and core.encoding.is_state else float),
        core.targets(y, len(rows)),
        effort=None if effort is None else check_count("effort", effort, 0),
        shots=None if shots is None else check_count("shots", shots),
        confidence=confidence,
        progress=progress,
        restore=subject.restore,
    )
