"""What IBM Quantum allows in a job or a Batch, as its documentation states it."""

from math import ceil

MAX_JOB_EXECUTIONS = 10_000_000
MAX_JOB_SECONDS = 3 * 3600
MAX_JOB_TAGS = 8
MAX_QUBIT_INSTRUCTIONS = 26_800_000  # in the control system, for one qubit in one job
OPEN_PLAN_BATCH_SECONDS = 600  # jobs that have not started by then are failed

# Control-system instructions for each operation; 5 for a two-qubit gate.
_INSTRUCTIONS = {"rz": 1, "delay": 1, "sx": 2, "x": 2, "measure": 10, "reset": 17, "barrier": 0}
ANY_ONE_QUBIT_GATE = 7  # rz, sx, rz, sx, rz; two X gates between three delays take as many
# Around each circuit: initialisation, a change of basis and a measurement.
FRAME_INSTRUCTIONS = 50 + ANY_ONE_QUBIT_GATE + _INSTRUCTIONS["measure"]


def instructions(operation: str) -> int:
    """The control-system instructions that an operation takes on each of its qubits."""
    return _INSTRUCTIONS.get(operation, 5)


def default_time_limit(price: float) -> int:
    """The seconds after which the service is told to stop a job."""
    return min(ceil(2 * price + 10), MAX_JOB_SECONDS)
