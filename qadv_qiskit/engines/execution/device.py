"""Transpiling a template for a backend, and what the result will cost."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import exp
from typing import Any, NamedTuple

import numpy as np
from qiskit import transpile
from qiskit.circuit import QuantumCircuit
from qiskit.primitives.containers import ObservablesArray
from qiskit.quantum_info import SparseObservable
from qiskit.transpiler import Target, TranspilerError

from qadv_qiskit.circuits.templates import Template
from qadv_qiskit.engines.execution.layout import ErrorMap, error_cost
from qadv_qiskit.engines.execution.limits import instructions
from qadv_qiskit.engines.execution.noise import Noise
from qadv_qiskit.errors import InputError, SizeError
from qadv_qiskit.numerics.rows import Array

_KEPT_CIRCUITS = 128


class _Step(NamedTuple):
    name: str
    qubits: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Compiled:
    """A template, ready to run.

    Attributes:
        order: For each of the circuit's Parameters, its column in the template's values.
        positions: Where each of the template's qubits ends up in `circuit`.
        physical: The device's number for each qubit of `circuit`.
        active: The device's qubits that it acts on.
        seconds: The length of one execution, with readout.
        signal: The product of the fidelities of its gates.
        instructions: Those of the control system, on the busiest qubit.
    """

    circuit: QuantumCircuit
    order: Array
    positions: list[int]
    physical: tuple[int, ...]
    two_qubit_gates: int
    active: tuple[int, ...]
    seconds: float = 0.0
    signal: float = 1.0
    instructions: int = 0
    two_qubit_depth: int = 0
    _observables: dict[tuple[str, ...], ObservablesArray] = field(default_factory=dict)

    def observables(self, labels: tuple[str, ...]) -> ObservablesArray:
        """Labels on the template's qubits, laid out on the circuit's."""
        if labels not in self._observables:
            width = self.circuit.num_qubits
            placed = [
                SparseObservable(label).apply_layout(self.positions, width) for label in labels
            ]
            self._observables[labels] = ObservablesArray(placed, width, validate=False)
        return self._observables[labels]

    def measured(self, label: str) -> list[int]:
        """The device's qubits on which a label acts."""
        letters = zip(self.positions, reversed(label), strict=True)
        return [self.physical[position] for position, letter in letters if letter != "I"]


class Device:
    """What circuits must fit: a `Target`, or just a list of gates.

    Args:
        basis: The gates of a simulator that has no target.
        noise: Its errors; none by default.
        compact: Keep only the qubits that a circuit uses, as a simulator needs.
        rep_delay: Seconds between executions; None where time is not paid for.
    """

    def __init__(
        self,
        name: str,
        *,
        target: Target | None = None,
        basis: Sequence[str] | None = None,
        noise: Noise | None = None,
        compact: bool = False,
        rep_delay: float | None = None,
        optimization_level: int = 2,
        layout: Sequence[int] | None = None,
    ) -> None:
        self.name, self.target, self.rep_delay = name, target, rep_delay
        self.noise = noise or Noise()
        self._basis, self._compact = basis, compact
        self._level, self._layout = optimization_level, layout
        self._compiled: dict[str, Compiled] = {}
        if layout is not None and (
            target is None
            or len(set(layout)) < len(layout)
            or max(layout, default=0) >= target.num_qubits
        ):
            raise InputError(
                f"layout must list distinct qubits of a device; {name} has no {layout}."
            )

    @property
    def real(self) -> bool:
        """Whether this is hardware, and not a simulator of any kind."""
        return self.rep_delay is not None and not self._compact

    @property
    def noisy(self) -> bool:
        """Whether values carry device errors: a real or fake device's, or a noise model's."""
        return self.real or self.noise.present

    @cached_property
    def errors(self) -> ErrorMap | None:
        """The device's error rates, if it has a target."""
        return None if self.target is None else ErrorMap(self.target)

    def compile(self, template: Template) -> Compiled:
        """The template's circuit for this device. Each is transpiled once."""
        if (compiled := self._compiled.pop(template.key, None)) is None:
            compiled = self._compile(template)
        self._compiled[template.key] = compiled
        if len(self._compiled) > _KEPT_CIRCUITS:
            del self._compiled[next(iter(self._compiled))]
        return compiled

    def _transpile(self, template: Template) -> QuantumCircuit:
        if self.target is None or self.errors is None:
            # Where gates have no error, optimising costs more time than it saves.
            if set((circuit := template.build()).count_ops()).issubset(self._basis or ()):
                return circuit
            level = min(self._level, 1)
            return transpile(circuit, basis_gates=self._basis, optimization_level=level)
        if template.num_qubits > self.target.num_qubits:
            raise SizeError(
                f"This circuit needs {template.num_qubits} qubits, "
                f"but {self.name} has {self.target.num_qubits}."
            )
        circuit, layout = template.build(), None
        if self._layout is not None:
            layout = self.errors.extended(self._layout, template.num_qubits)
        elif template.loader is not None:
            layout = self.errors.best_path(circuit, template.loader.wires)
        return transpile(
            circuit,
            target=self.target,
            initial_layout=layout,
            optimization_level=self._level,
            seed_transpiler=0,
        )

    def _compile(self, template: Template) -> Compiled:
        try:
            circuit = self._transpile(template)
        except TranspilerError as error:
            raise InputError(f"The circuit cannot be made to fit {self.name}: {error}") from error
        circuit.metadata = {}
        positions = list(range(template.num_qubits))
        if circuit.layout is not None:
            positions = circuit.layout.final_index_layout()
        figures = self._survey(circuit, positions)
        physical = list(range(circuit.num_qubits))
        if self._compact:
            circuit, physical = _active_part(circuit, positions)
            positions = [physical.index(position) for position in positions]
        order = np.array([parameter.index for parameter in circuit.parameters], int)
        gates = circuit.num_nonlocal_gates()
        return Compiled(circuit, order, positions, tuple(physical), gates, **figures)

    def _signal(self, steps: list[_Step]) -> float:
        """The product of the fidelities of the operations, without readout."""
        counts = Counter(step for step in steps if step.name != "measure")
        return exp(-sum(n * error_cost(self.noise.gate_error(*step)) for step, n in counts.items()))

    def _seconds(self, steps: list[_Step], target: Target) -> float:
        """The length of one execution. Refuses an operation that the device cannot run."""
        clock: dict[int, float] = defaultdict(float)
        for name, qubits in steps:
            if not target.instruction_supported(name, qubits):
                raise InputError(f"{self.name} cannot run {name!r} on qubits {list(qubits)}.")
            duration = getattr(target[name].get(qubits), "duration", None) or 0.0
            end = max(clock[qubit] for qubit in qubits) + duration
            clock.update(dict.fromkeys(qubits, end))
        return max(clock.values())

    def _survey(self, circuit: QuantumCircuit, read: list[int]) -> dict[str, Any]:
        """The fields of `Compiled` that depend on each operation."""
        if self.target is None and not self.noise.present:
            return {"active": tuple(range(circuit.num_qubits))}
        index = {qubit: number for number, qubit in enumerate(circuit.qubits)}
        steps = [_Step(step.name, tuple([index[q] for q in step.qubits])) for step in circuit.data]
        steps += [_Step("measure", (qubit,)) for qubit in read]
        load = Counter[int]()
        for name, qubits in steps:
            load.update(dict.fromkeys(qubits, instructions(name)))
        return {
            "active": tuple(sorted(load)),
            "seconds": 0.0 if self.target is None else self._seconds(steps, self.target),
            "signal": self._signal(steps),
            "instructions": max(load.values()),
            "two_qubit_depth": circuit.depth(lambda step: len(step.qubits) > 1),
        }

    def readout_signal(self, qubits: Sequence[int]) -> float:
        """What readout errors leave of a Pauli term on these physical qubits."""
        return float(np.prod([np.trace(self.noise.readout(qubit)) - 1 for qubit in qubits]))


def _active_part(circuit: QuantumCircuit, read: list[int]) -> tuple[QuantumCircuit, list[int]]:
    index = {qubit: number for number, qubit in enumerate(circuit.qubits)}
    active = sorted({index[qubit] for step in circuit.data for qubit in step.qubits}.union(read))
    small = QuantumCircuit(len(active))
    for step in circuit.data:
        small.append(step.operation, [active.index(index[q]) for q in step.qubits], copy=False)
    return small, active
