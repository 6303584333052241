"""The certifier for models whose data are gate angles."""

from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np

from qadv_qiskit.certificates.problem import Findings, Problem
from qadv_qiskit.certificates.taylor.circuit import LayeredCircuit
from qadv_qiskit.certificates.taylor.expansion import MAX_AMPLITUDES, StateExpansion
from qadv_qiskit.certificates.taylor.margins import Expansion, Margins
from qadv_qiskit.certificates.taylor.noisy import NoisyExpansion
from qadv_qiskit.certificates.taylor.reach import feature_ranges
from qadv_qiskit.certificates.taylor.search import Search
from qadv_qiskit.circuits.channels import Channel
from qadv_qiskit.circuits.gates import light_cone, takes_data
from qadv_qiskit.engines.exact.density import split_after_data
from qadv_qiskit.engines.exact.simulators import simulator_for
from qadv_qiskit.models.model import Computation, Model
from qadv_qiskit.models.readouts import Matrices
from qadv_qiskit.numerics.parallel import serial_blas
from qadv_qiskit.numerics.rows import Array

MAX_FEATURES = 2048


class _Prepared:
    """What the bounds need of a model, whatever the rows and the threat."""

    def __init__(self, model: Model) -> None:
        gates, self._readout = model.gates.gates, model.readout
        if model.gates.is_noisy:  # what follows the data only changes the observables
            gates, _ = split_after_data(light_cone(gates, model.readout.basis))
            self._forms = simulator_for(model).tail_forms()
            self._readout = Matrices(self._forms)
        self._gates = gates
        unitary = [gate for gate in gates if not isinstance(gate, Channel)]
        self._is_unitary = len(unitary) == len(gates)
        self._circuit = LayeredCircuit(unitary, model.shared_angles()[0], self._readout)

    def expansion(self, model: Model, targets: Array, movable: Array) -> Expansion:
        """The bound on the margins of these classes, as these preprocessed features move."""
        margins = Margins(model, targets, self._readout)
        of_state = StateExpansion(model, self._circuit, margins, movable)
        if self._is_unitary:
            return of_state
        return NoisyExpansion(model, self._gates, self._forms, of_state)


_prepared: WeakKeyDictionary[Computation, _Prepared] = WeakKeyDictionary()


def expansion_for(model: Model, targets: Array, movable: Array) -> Expansion:
    """The tightest bound that holds for the model."""
    if (prepared := _prepared.get(model.computation)) is None:
        prepared = _prepared[model.computation] = _Prepared(model)
    return prepared.expansion(model, targets, movable)


@dataclass(frozen=True)
class TaylorCertifier:
    """Branch and bound on a Taylor model of the state, for any threat with a support function.

    Attributes:
        first_boxes_only: Do not branch. That decides most rows for less than an attack costs.
    """

    first_boxes_only: bool = False

    def applies(self, problem: Problem) -> bool:
        """Whether the data are rotation angles, the states fit, and the threat is described."""
        model = problem.model
        if model.inputs is None or any(map(takes_data, model.gates.opaque)):
            return False
        if problem.threat.needs_states:
            return False
        if problem.effort is not None and problem.effort < (1 if self.first_boxes_only else 2):
            return False
        features = len(model.inputs)
        if features > MAX_FEATURES or (1 + features) << model.num_qubits > MAX_AMPLITUDES:
            return False
        first = problem[:1]
        gain = first.threat.support(first.rows, np.ones_like(first.rows)).gain
        return bool(np.isfinite(gain).all() and np.isfinite(feature_ranges(first)).all())

    def decide(self, problem: Problem) -> Findings:
        """Prove or break each row, as far as the effort goes."""
        if self.first_boxes_only:
            problem = replace(problem, effort=1)
        findings = Findings.nothing(problem.rows)
        low, high = feature_ranges(problem)
        if not np.isfinite([low, high]).all():
            return findings
        with serial_blas():
            movable = (high - low).max(axis=0) > 0
            expansion = expansion_for(problem.model, problem.targets, movable)
            if not len(expansion.free):  # nothing that the threat can change reaches the outputs
                return replace(findings, proved=~findings.proved)
            return Search(problem, expansion, low, high).run()
