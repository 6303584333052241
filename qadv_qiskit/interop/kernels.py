"""Support vector machines on a fidelity kernel, k(x, v) = |⟨φ(x)|φ(v)⟩|².

A decision function Σⱼ aⱼ·k(x, vⱼ) + b is the expectation value in φ(x) of one observable,
Σⱼ aⱼ|φ(vⱼ)⟩⟨φ(vⱼ)| + b. So the machine is a `Model` whose circuit is the feature map.

Qiskit Machine Learning and scikit-learn keep the training rows only in private attributes.
"""

from __future__ import annotations

from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from qiskit.circuit import QuantumCircuit

from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.errors import InputError, SizeError, not_fitted
from qadv_qiskit.models.decisions import Decision, Sign, Votes
from qadv_qiskit.models.model import Model
from qadv_qiskit.models.readouts import Projectors
from qadv_qiskit.numerics.rows import Array, as_rows

MAX_SUPPORT_AMPLITUDES = 1 << 26


class Machine(NamedTuple):
    """Output k is Σⱼ coefficients[k, j]·k(x, support[j]) + bias[k]."""

    support: Array
    coefficients: Array
    bias: Array
    classes: Any
    decision: Decision


def _kernel_of(thing: Any) -> Any:
    """The quantum kernel of a QSVC or PegasosQSVC, or the one whose `evaluate` an SVC was given."""
    evaluate = getattr(thing, "kernel", None)
    return getattr(thing, "quantum_kernel", getattr(evaluate, "__self__", None))


def _read_svc(svc: Any) -> Machine:
    classes, count = svc.classes_, len(svc.classes_)
    support = as_rows(svc._BaseLibSVM__Xfit)[svc.support_]
    if count == 2:  # scikit-learn's positive side is the second class, and a Model's the first
        return Machine(support, -svc.dual_coef_, -svc.intercept_, classes, Sign())
    if svc.break_ties:
        raise InputError("An SVC with break_ties=True does not decide by votes. Set it to False.")
    owners = np.repeat(np.arange(count), svc.n_support_)
    coefficients = [
        svc.dual_coef_[second - 1] * (owners == first) + svc.dual_coef_[first] * (owners == second)
        for first, second in combinations(range(count), 2)
    ]
    return Machine(support, np.array(coefficients), svc.intercept_, classes, Votes(count))


def _read_pegasos(machine: Any) -> Machine:
    rows = list(machine._alphas)
    signs = [machine._label_map[label] for label in np.asarray(machine._y_train)[rows]]
    coefficients = np.array([list(machine._alphas.values())], float) * signs
    bias = machine._kernel_offset * coefficients.sum(axis=1)
    classes = np.array([machine._label_pos, machine._label_neg])
    return Machine(as_rows(machine._x_train)[rows], coefficients, bias, classes, Sign())


def _feature_map(kernel: Any) -> QuantumCircuit:
    """The kernel's circuit, with any trained Parameters bound."""
    trained = {p: kernel._parameter_dict[p] for p in getattr(kernel, "training_parameters", ())}
    if any(value is None for value in trained.values()):
        raise InputError("The kernel's training parameters have no values yet.")
    return kernel.feature_map.assign_parameters(trained)


class KernelReader:
    """A fitted `QSVC`, `PegasosQSVC`, or `SVC` whose kernel is a fidelity kernel's `evaluate`."""

    def accepts(self, thing: Any) -> bool:
        kinds = {kind.__name__ for kind in type(_kernel_of(thing)).__mro__}
        is_fidelity = not kinds.isdisjoint({"FidelityQuantumKernel", "FidelityStatevectorKernel"})
        return is_fidelity and hasattr(thing, "score") and hasattr(thing, "decision_function")

    def read(self, thing: Any) -> Model:
        if hasattr(thing, "dual_coef_"):
            machine = _read_svc(thing)
        elif getattr(thing, "_alphas", None):
            machine = _read_pegasos(thing)
        else:
            raise not_fitted(thing)
        circuit = _feature_map(_kernel_of(thing))
        size = 1 << circuit.num_qubits
        if len(machine.support) * size > MAX_SUPPORT_AMPLITUDES:
            raise SizeError(
                f"{len(machine.support):,} support vectors on {circuit.num_qubits} qubits have "
                f"more than {MAX_SUPPORT_AMPLITUDES:,} amplitudes, which is the limit."
            )
        # Any readout that is not diagonal keeps every gate of the circuit.
        placeholder = Projectors(np.eye(1, size), np.ones((len(machine.bias), 1)))
        encoder = Model(
            circuit,
            placeholder,
            inputs=circuit.parameters,
            classes=machine.classes,
            num_features=machine.support.shape[1],
            feature_names=getattr(thing, "feature_names_in_", None),
            decision=machine.decision,
        )
        states = simulator_for(encoder).final_states(encoder.batch(machine.support).values)
        return encoder.replace(readout=Projectors(states, machine.coefficients, machine.bias))

    def rebuild(self, thing: Any, model: Model) -> Model:
        return model
