"""One-qubit rotations exp(−i·v·σ/2), given by rotation vectors v shaped (rows, qubits, 3)."""

import warnings

import numpy as np
from scipy.spatial.transform import Rotation

from qadv_qiskit.numerics.rows import Array, norms

PAULIS = np.array([[[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])


def _split(states: Array, qubit: int) -> Array:
    """Rows of amplitudes as (rows, higher qubits, this qubit, lower qubits)."""
    return states.reshape(len(states), -1, 2, 1 << qubit)


def rotate(states: Array, vectors: Array) -> Array:
    """Each row of amplitudes, with each of its lowest qubits turned by its own vector."""
    angles = norms(vectors)[..., None, None]
    generators = np.tensordot(vectors, PAULIS, 1)
    matrices = np.cos(angles / 2) * np.eye(2) - 0.5j * np.sinc(angles / (2 * np.pi)) * generators
    for qubit in range(vectors.shape[1]):
        split, matrix = _split(states, qubit), matrices[:, qubit, None, :, :, None]
        turned = matrix[..., 0, :] * split[:, :, :1] + matrix[..., 1, :] * split[:, :, 1:]
        states = turned.reshape(states.shape)
    return states


def torques(states: Array, gradient: Array, num_qubits: int) -> Array:
    """The derivatives by further small turns about X, Y and Z, from the gradient by the states."""
    result, conjugate = np.empty((len(states), num_qubits, 3)), gradient.conj()
    for qubit in range(num_qubits):
        products = np.einsum("rhal,rhbl->rab", _split(conjugate, qubit), _split(states, qubit))
        result[:, qubit] = np.einsum("rab,pab->rp", products, PAULIS).imag / 2
    return result


def by_vectors(vectors: Array, torque: Array) -> Array:
    """Derivatives by further small turns, as derivatives by the rotation vectors themselves."""
    angles = np.maximum(norms(vectors), 1e-4)[..., None]
    once = np.cross(vectors, torque)
    twice = np.cross(vectors, once)
    first, second = (1 - np.cos(angles)) / angles**2, (angles - np.sin(angles)) / angles**3
    return torque - first * once + second * twice


def gate_angles(vectors: Array) -> Array:
    """The angles of RX, RY and RZ gates, in that order in time, that make the same rotations."""
    with warnings.catch_warnings(action="ignore"):  # at a pole, any of the solutions will do
        angles = Rotation.from_rotvec(vectors.reshape(-1, 3)).as_euler("xyz")
    return angles.reshape(vectors.shape)


def torques_from_gates(angles: Array, derivatives: Array) -> Array:
    """Derivatives by `gate_angles`, as derivatives by further small turns about X, Y and Z."""
    _, pitch, yaw = np.moveaxis(angles, -1, 0)
    zero, one = np.zeros_like(yaw), np.ones_like(yaw)
    axes = np.array([  # about which each gate's angle turns the final state
        [np.cos(yaw) * np.cos(pitch), np.sin(yaw) * np.cos(pitch), -np.sin(pitch)],
        [-np.sin(yaw), np.cos(yaw), zero],
        [zero, zero, one],
    ])  # fmt: skip
    inverse = np.linalg.pinv(np.moveaxis(axes, (0, 1), (-2, -1)), rcond=1e-3)
    return (inverse @ derivatives[..., None])[..., 0]
