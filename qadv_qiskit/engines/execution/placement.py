"""Which IBM device an engine uses. A run stays on one, and a rerun returns to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, NamedTuple

from qadv_qiskit.engines.execution.account import Account, logger
from qadv_qiskit.engines.execution.device import Device
from qadv_qiskit.engines.execution.journal import Journal, Origin
from qadv_qiskit.engines.execution.ledger import Ledger

if TYPE_CHECKING:
    from qiskit_ibm_runtime import IBMBackend

LEAST_BUSY = "least-busy"
Describe = Callable[["IBMBackend"], Device]


class Place(NamedTuple):
    """One device, as the client, the transpiler and the journal know it."""

    backend: IBMBackend
    device: Device
    origin: Origin


class Placement:
    """The device that the user named.

    Args:
        describe: Reads a backend's calibration.

    Attributes:
        first: The device that prices are for, until the first job is known.
    """

    def __init__(self, account: Account, describe: Describe, backend: IBMBackend) -> None:
        self.account, self._describe = account, describe
        self.first = self._place(backend)

    def _selector(self, backend: IBMBackend) -> str:
        return backend.name

    def _place(self, backend: IBMBackend) -> Place:
        account = self.account
        device = account.call(
            f"read the calibration of {backend.name}", lambda: self._describe(backend)
        )
        instance = backend._instance  # it has no public name
        return Place(
            backend, device, Origin(self._selector(backend), backend.name, account.name, instance)
        )

    def final(self, work: str) -> Place:
        """The device for the engine's whole life, given a digest of its first job."""
        return self.first


class LeastBusy(Placement):
    """The run's device; else the one that this work has gone to before; else the least busy."""

    def __init__(
        self, account: Account, describe: Describe, journal: Journal, ledger: Ledger
    ) -> None:
        self.account, self._journal, self._ledger = account, journal, ledger
        self._choice = f"device of {account.service.active_instance()}"
        known = [*self._runs_device(), *journal.devices_in_use(LEAST_BUSY)]
        super().__init__(account, describe, self._first_online(known) or account.backend(None))

    def _selector(self, backend: IBMBackend) -> str:
        return LEAST_BUSY

    def _runs_device(self) -> list[str]:
        name = self._ledger.recall(self._choice)
        return [] if name is None else [name]

    def _first_online(self, names: Iterable[str]) -> IBMBackend | None:
        for name in names:
            backend = self.account.backend_unless_retired(name)
            if backend and self.account.call(f"check {name}", backend.status).operational:
                return backend
        return None

    def final(self, work: str) -> Place:
        place = self.first
        with self._ledger.lock.held():
            names = [*self._runs_device(), *self._journal.devices_for(work, place.device.name)]
            for name in dict.fromkeys(names):
                if name == place.device.name:
                    break
                if (backend := self.account.backend_unless_retired(name)) is not None:
                    place = self._place(backend)
                    break
                logger.warning("%s is retired, so work that went there starts anew.", name)
            self._ledger.remember(self._choice, place.device.name)
        return place
