"""Reaching IBM Quantum: accounts, devices, rate limits, and errors that hold no token."""

from __future__ import annotations

import logging
import os
import re
import time
from collections.abc import Callable
from typing import Any, TypeVar

from qadv_qiskit.errors import BudgetError, QadvError, ServiceError

Result = TypeVar("Result")
logger = logging.getLogger("qadv_qiskit")
_RATE_LIMIT = re.compile(r"\b429 (Client Error|error responses)|Too Many Requests", re.IGNORECASE)
_BEARER = re.compile(r"(Bearer|apikey) [\w.=-]{12,}")


class Account:
    """A `QiskitRuntimeService`, and the one way that its calls are made.

    Args:
        service: One that the user built. Without it, the saved account `name` is opened.
        instance: The instance to use. Without it the account's own is used or, if it names none,
            an Open plan instance.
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
        if service is None:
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
                limited = getattr(error, "status_code", 0) == 429 or _RATE_LIMIT.search(text)
            # Raised out here, so that the client's error, which may hold the token, is not chained.
            if not limited:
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

    def backend(self, name: str | None) -> Any:
        """The named device, or the least busy one."""
        if name is None:
            return self.call("find the least busy device", self.service.least_busy)
        return self.call(f"find the device {name!r}", lambda: self.service.backend(name))

    def remaining_seconds(self) -> float | None:
        """The QPU time that the instance has left, if it has a limit."""
        usage = self.call("read the instance's usage", self.service.usage)
        return 0.0 if usage.get("usage_limit_reached") else usage.get("usage_remaining_seconds")

    def check_quota(self, seconds: float) -> None:
        """Refuse work that the instance has no time left for; the client itself only warns."""
        if (left := self.remaining_seconds()) is not None and seconds > left:
            raise BudgetError(
                f"This needs about {seconds:,.1f} QPU seconds, but the instance has {left:,.1f} "
                "left. It was not sent."
            )

    def tagged(self, tag: str) -> list[Any]:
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
