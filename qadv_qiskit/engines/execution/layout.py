"""Choosing the physical qubits for a circuit that lies along a line."""

from collections import Counter
from collections.abc import Sequence
from heapq import nsmallest
from math import log

from qiskit.circuit import QuantumCircuit
from qiskit.transpiler import Target

_BEAM = 3000
_PULSES_PER_GATE = 1.5  # an average over the one-qubit gates of a template, once transpiled


def error_cost(error: float | None) -> float:
    """−log of the share of signal that one operation leaves."""
    return -log(max(1 - (error or 0.0), 1e-9))


class ErrorMap:
    """The cost of the operations on each qubit and each coupler of a device."""

    def __init__(self, target: Target) -> None:
        self.links: dict[int, dict[int, float]] = {q: {} for q in range(target.num_qubits)}
        self.pulse, self.readout = [0.0] * target.num_qubits, [0.0] * target.num_qubits
        for name in target.operation_names:
            for qubits, properties in target[name].items():
                if qubits is None:
                    continue
                cost = error_cost(getattr(properties, "error", None))
                if len(qubits) == 2:
                    a, b = qubits
                    self.links[a][b] = self.links[b][a] = min(cost, self.links[a].get(b, cost))
                elif name in ("sx", "measure"):
                    (self.pulse if name == "sx" else self.readout)[qubits[0]] = cost

    def typical_gate(self) -> float:
        """The cost of a two-qubit gate on a good path: the lower quartile over the device."""
        costs = sorted(cost for links in self.links.values() for cost in links.values())
        return costs[len(costs) // 4] if costs else 0.0

    def best_path(self, circuit: QuantumCircuit, wires: Sequence[int]) -> list[int] | None:
        """For each of the circuit's qubits, its place on the path with the least expected error.

        Returns None if the device has no path that long.
        """
        place = {circuit.qubits[wire]: index for index, wire in enumerate(wires)}
        pulses, crossings = Counter[int](), Counter[int]()
        for step in circuit.data:
            places = [place[qubit] for qubit in step.qubits]
            if len(places) == 1 and step.name != "rz":
                pulses[places[0]] += 1
            for hop in range(min(places), max(places)):
                crossings[hop] += 3 if step.name == "swap" else 1
                pulses.update((hop, hop + 1))

        def on(qubit: int, index: int) -> float:
            return _PULSES_PER_GATE * pulses[index] * self.pulse[qubit] + self.readout[qubit]

        paths = [(on(qubit, 0), [qubit]) for qubit in self.links]
        for index in range(1, len(wires)):
            longer = (
                (cost + crossings[index - 1] * link + on(qubit, index), [*path, qubit])
                for cost, path in paths
                for qubit, link in self.links[path[-1]].items()
                if qubit not in path
            )
            paths = nsmallest(_BEAM, longer)
        if not paths:
            return None
        best = min(paths)[1]
        return [best[wires.index(qubit)] for qubit in range(len(wires))]

    def extended(self, layout: Sequence[int], width: int) -> list[int]:
        """A user's layout cut to `width`, or grown by the nearest free qubits."""
        chosen = list(layout[:width])
        while len(chosen) < width:
            near = [qubit for taken in chosen for qubit in self.links[taken]] + list(self.links)
            chosen.append(next(qubit for qubit in near if qubit not in chosen))
        return chosen
