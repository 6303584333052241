"""Choosing the simulator for a model."""

from collections.abc import Callable
from weakref import WeakKeyDictionary

from qadv_qiskit.engines.exact.amplitudes import AmplitudeSimulator
from qadv_qiskit.engines.exact.angles import AngleSimulator
from qadv_qiskit.engines.exact.noisy_amplitudes import NoisyAmplitudeSimulator
from qadv_qiskit.engines.exact.noisy_angles import NoisyAngleSimulator
from qadv_qiskit.engines.exact.purified import PurifiedSimulator
from qadv_qiskit.engines.exact.simulator import Simulator
from qadv_qiskit.models.encodings import MAX_QUBITS, AmplitudeEncoding, PurifiedEncoding
from qadv_qiskit.models.model import Computation, Model
from qadv_qiskit.models.noise import noisy_size_fits

_simulators: WeakKeyDictionary[Computation, Simulator] = WeakKeyDictionary()


def _is_purified(model: Model) -> bool:
    return isinstance(model.encoding, PurifiedEncoding)


def _purified(model: Model) -> Simulator:
    assert isinstance(model.encoding, PurifiedEncoding)
    size = model.encoding.size
    return PurifiedSimulator(simulator_for(model.replace(encoding=AmplitudeEncoding(size))), size)


# The first that accepts a model simulates it.
SIMULATORS: list[tuple[Callable[[Model], bool], Callable[[Model], Simulator]]] = [
    (_is_purified, _purified),
    (NoisyAmplitudeSimulator.accepts, NoisyAmplitudeSimulator),
    (NoisyAngleSimulator.accepts, NoisyAngleSimulator),
    (AmplitudeSimulator.accepts, AmplitudeSimulator),
    (AngleSimulator.accepts, AngleSimulator),
]


def simulator_for(model: Model) -> Simulator:
    """The model's simulator, which lives as long as the model does."""
    if (simulator := _simulators.get(model.computation)) is None:
        make = next(make for accepts, make in SIMULATORS if accepts(model))
        simulator = _simulators[model.computation] = make(model)
    return simulator


def can_simulate(model: Model) -> bool:
    """Whether the model is within the exact engine's size limit."""
    return noisy_size_fits(model) if model.is_noisy else model.num_qubits <= MAX_QUBITS
