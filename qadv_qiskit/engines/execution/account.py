"""Reaching IBM Quantum: accounts, devices, rate limits, and errors that hold no token."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from qadv_qiskit.errors import BudgetError, QadvError, ServiceError

if TYPE_CHECKING:
    from qiskit_ibm_runtime import IBMBackend, RuntimeJobV2

Result = TypeVar("Result")
logger = logging.getLogger("qadv_qiskit")
_RATE_LIMIT = re.compile(r"\b429 (Client Error|error responses)|Too Many Requests", re.IGNORECASE)
_BEARER = re.compile(r"(Bearer|apikey) [\w.=-]{12,}")
_NEARLY_SPENT = 0.01


class NotFoundError(ServiceError):
    """The service does not have the job or the result that was asked for."""


class Quota(NamedTuple):
    """What an instance has left, in QPU seconds and in resource units; None for no limit."""

    seconds: float | None
    units: float | None
    all_units: float

    def __str__(self) -> str:
        amounts = [] if self.seconds is None else [f"{self.seconds:,.0f} QPU seconds"]
        amounts += [] if self.units is None else [f"{self.units:,.6g} resource units"]
        return f"{' and '.join(amounts)} are left." if amounts else "No limit is reported."

    def check(self, seconds: float, units_per_second: float | None) -> None:
        """Refuse work that the instance has too little left for; the client itself only warns.

        Args:
            units_per_second: From an earlier bill. There is no fixed rate, so without one, work
                is refused if under 1% of the units is left, and less than one for each second.
        """
        need = f"This needs about {seconds:,.1f} QPU seconds"
        if self.seconds is not None and seconds > self.seconds:
            raise BudgetError(
                f"{need}, but the instance has {self.seconds:,.1f} left. It was not sent."
            )
        if units_per_second is None:
            least = min(_NEARLY_SPENT * self.all_units, seconds)
        else:
            least = units_per_second * seconds
            need += f", or {least:,.3g} resource units at the rate of the last bill"
        if self.units is not None and self.units < least:
            raise BudgetError(
                f"{need}, but the instance has {self.units:,.3g} of its {self.all_units:,.6g} "
                "resource units left. It was not sent."
            )


class Account:
    """A `QiskitRuntimeService`, and the one way that its calls are made.

    Args:
        service: One that the user built. Without it, the saved account `name` is opened.
        instance: The instance to use. Without it `$QISKIT_IBM_INSTANCE` is used, then the
            account's own, and then an Open plan instance.
        patience: The most seconds that one call waits out a rate limit.
    """

    def __init__(
        self,
        name: str | None = None,
        instance: str | None = None,
        patience: float = 120.0,
        service: Any = None,
    ) -> None:
        from qiskit_ibm_runtime import QiskitRuntimeService

        self.name, self._patience, self.service = name, patience, service
        self._others: dict[tuple[str | None, str], Account] = {}
        if service is None:
            # The client reads this variable only when the token is in the environment too.
            instance = instance or os.environ.get("QISKIT_IBM_INSTANCE") or None
            self.service = self.call(
                "open the IBM Quantum account",
                lambda: QiskitRuntimeService(
                    name=name, instance=instance, plans_preference=["open"]
                ),
            )

    def __repr__(self) -> str:
        return f"Account({self.name!r})"

    def scrub(self, text: str) -> str:
        """`text` without any token."""
        from qiskit_ibm_runtime import QiskitRuntimeService

        if self.service is None:
            accounts = list(QiskitRuntimeService.saved_accounts().values())
        else:
            accounts = [self.service.active_account() or {}]
        for token in (os.environ.get("QISKIT_IBM_TOKEN"), *(a.get("token") for a in accounts)):
            text = text.replace(str(token), "<token>") if token else text
        return _BEARER.sub(r"\1 <token>", text)

    def call(self, purpose: str, action: Callable[[], Result]) -> Result:
        """Do `action`, waiting out rate limits. Any other failure becomes a `ServiceError`."""
        waited, pause = 0.0, 0.5
        while True:
            try:
                return action()
            except QadvError:
                raise
            except Exception as error:  # the client's errors share no base class
                kind, text = type(error).__name__, self.scrub(getattr(error, "message", str(error)))
                status = getattr(error, "status_code", 0)
            # Raised out here, so that the client's error, which may hold the token, is not chained.
            if status in (404, 410) or kind == "RuntimeJobNotFound":
                raise NotFoundError(f"Could not {purpose}. {kind}: {text}")
            if status != 429 and not _RATE_LIMIT.search(text):
                raise ServiceError(f"Could not {purpose}. {kind}: {text}{_advice(kind, text)}")
            if waited >= self._patience:
                raise ServiceError(
                    f"Could not {purpose}: the rate limit (429) outlasted rate_limit_wait, "
                    f"{self._patience:g} s. Run again later; no work is lost."
                )
            pause = min(2 * pause, 30.0, self._patience - waited)
            logger.info("Rate limited; waiting %.1f s to %s.", pause, purpose)
            time.sleep(pause)
            waited += pause

    def backend(self, name: str | None) -> IBMBackend:
        """The named device, or the least busy one."""
        if name is None:
            return self.call("find the least busy device", self.service.least_busy)
        return self.call(f"find the device {name!r}", lambda: self.service.backend(name))

    def backend_unless_retired(self, name: str) -> IBMBackend | None:
        """The named device; None if it is gone, and not merely out of reach for now."""
        try:
            return self.backend(name)
        except ServiceError:
            # The client has one error for both cases, and no public call that only lists names.
            client = self.service._active_api_client
            listed = self.call("list the devices", client.list_backends)
            if any(d["name"] == name and d["status"]["name"] == "online" for d in listed):
                raise
            return None

    def quota(self) -> Quota:
        """What the instance has left."""
        usage = self.call("read the instance's usage", self.service.usage)
        spent = usage.get("usage_limit_reached")
        return Quota(
            seconds=0.0 if spent else usage.get("usage_remaining_seconds"),
            units=usage.get("usage_remaining_ru"),
            all_units=usage.get("usage_limit_ru") or usage.get("usage_allocation_ru") or 0.0,
        )

    def of(self, name: str | None, instance: str | None) -> Account:
        """An account whose next calls go to `instance`: this one, if it has that instance open."""
        if instance is None:
            return self
        # A service asks whichever instance it used last, and has no public way to choose.
        if (client := self.service._api_clients.get(instance)) is not None:
            self.service._active_api_client = client
            return self
        if (name, instance) not in self._others:
            self._others[name, instance] = Account(name, instance, self._patience)
        return self._others[name, instance].of(name, instance)

    def tagged(self, tag: str) -> list[RuntimeJobV2]:
        """The jobs that carry a tag, oldest first."""
        return self.call(
            f"look for jobs tagged {tag}",
            lambda: self.service.jobs(job_tags=[tag], limit=20, descending=False),
        )


def _advice(kind: str, text: str) -> str:
    if kind in ("IBMNotAuthorizedError", "InvalidAccountError", "AccountNotFoundError"):
        return " Check the API key, and save it with QiskitRuntimeService.save_account()."
    if kind == "QiskitBackendNotFoundError":
        return " Check the device's name, and that the instance is allowed to use it."
    if "No matching instances" in text:
        return (
            " The account has no Open plan instance. A paid one is used only if named: instance=."
        )
    return ""
