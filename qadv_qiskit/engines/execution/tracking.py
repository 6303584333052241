"""Keeping the journal's entries in step with the service: states, twins, results and bills."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from qadv_qiskit.engines.execution.account import Account, NotFoundError, logger
from qadv_qiskit.engines.execution.journal import OPEN_STATES, Entry
from qadv_qiskit.errors import ServiceError

if TYPE_CHECKING:
    from qiskit.primitives import PrimitiveResult
    from qiskit_ibm_runtime import RuntimeJobV2

UNFINISHED = ("INITIALIZING", "QUEUED", "RUNNING")
UNKNOWN = "UNKNOWN"  # the service has no such job
_PROGRESS = {"DONE": 0, "RUNNING": 1, "QUEUED": 2, "INITIALIZING": 2}


def ran_too_long(entry: Entry) -> bool:
    """Whether the service stopped the job at its time limit."""
    return "Error code 1305" in (entry.reason or "")


class Tracker:
    """Asks the service about journalled jobs, and records the answers.

    Except for `settle`, its methods expect the caller to hold the entry's journal's lock.
    """

    def __init__(self, account: Account) -> None:
        self._account = account
        self._handles: dict[str | None, RuntimeJobV2] = {}

    def _account_of(self, entry: Entry) -> Account:
        return self._account.of(entry.account, entry.instance)

    def _handle(self, entry: Entry) -> RuntimeJobV2:
        if entry.job_id not in self._handles:
            account = self._account_of(entry)
            self._handles[entry.job_id] = account.call(
                f"find job {entry.job_id}", lambda: account.service.job(entry.job_id)
            )
        return self._handles[entry.job_id]

    def _status(self, handle: RuntimeJobV2) -> str:
        # For a failed job the client also fetches the results, and raises once if they are gone.
        with suppress(NotFoundError):
            return self._account.call(f"check job {handle.job_id()}", handle.status)
        return self._account.call(f"check job {handle.job_id()}", handle.status)

    def _request_cancel(self, handle: RuntimeJobV2) -> None:
        self._handles.pop(handle.job_id(), None)  # it would say "cancelled" without asking
        self._account.call(f"cancel job {handle.job_id()}", handle.cancel)

    def sent(self, entry: Entry, handle: RuntimeJobV2) -> None:
        """Record the job that the service has made for an entry."""
        self._handles[handle.job_id()] = handle
        entry.update(state="submitted", job_id=handle.job_id())

    def find_by_tag(self, entry: Entry) -> bool:
        """Keep the furthest of an entry's jobs, and cancel its twins. False if it has none."""
        found = {job.job_id(): job for job in self._account_of(entry).tagged(entry.tag)}
        if entry.job_id is not None and found:
            found[entry.job_id] = self._handle(entry)
        ranked = list(found.values())
        if len(ranked) > 1:
            ranked.sort(key=lambda handle: _PROGRESS.get(self._status(handle), 3))
        if ranked and ranked[0].job_id() != entry.job_id:
            self.sent(entry, ranked[0])
        for twin in ranked[1:]:
            entry.journal.add_twin(entry, twin.job_id())
            if self._status(twin) in UNFINISHED:
                logger.warning("Cancelling job %s, a twin of %s.", twin.job_id(), entry.job_id)
                with suppress(ServiceError):  # it has finished in the meantime
                    self._request_cancel(twin)
        return entry.job_id is not None

    def cancel_twins(self, entry: Entry) -> None:
        """`find_by_tag` for a job whose id is known, and which a failed search must not lose."""
        try:
            self.find_by_tag(entry)
        except ServiceError as error:
            logger.warning("Could not look for twins of job %s. %s", entry.job_id, error)

    def poll(self, entry: Entry) -> str:
        """The job's status. A failure is recorded, and so is the bill of a job that has ended."""
        try:
            handle = self._handle(entry)
            status = self._status(handle)
        except NotFoundError:
            entry.update(billing="settled")
            if entry.state in OPEN_STATES:
                entry.update(state="failed", reason="The service has no such job.")
            return UNKNOWN
        if status in ("ERROR", "CANCELLED") and entry.state in OPEN_STATES:
            state = "failed" if status == "ERROR" else "cancelled"
            entry.update(state=state, reason=self._reason(handle))
        if status in ("DONE", "ERROR", "CANCELLED") and entry.billing != "settled":
            self._read_bill(entry, handle, completed=status == "DONE")
        return status

    def _reason(self, handle: RuntimeJobV2) -> str:
        # The client keeps the reason for a cancellation only in this field.
        short, full = getattr(handle, "_reason", None) or "", handle.error_message() or ""
        reason = full if short in full else f"{short} {full}"
        return " ".join(self._account.scrub(reason or "No reason was given.").split())

    def _read_bill(self, entry: Entry, handle: RuntimeJobV2, completed: bool) -> None:
        """Count a job as billed. Until its bill is ready, the estimate stands."""
        usage: dict[str, Any] = {}
        with suppress(ServiceError):  # it is asked for again later
            metrics = self._account.call(f"read the usage of job {entry.job_id}", handle.metrics)
            usage = metrics.get("usage") or {}
        estimate = max(entry.seconds, entry.time_limit if ran_too_long(entry) else 0)
        billed = usage.get("qpu_charge_time_seconds")
        if usage.get("status", "pending") == "pending":
            entry.update(billing="pending", seconds=max(estimate, billed or 0))
            return
        if billed is None:  # a bill in resource units alone
            billed = 0.0 if usage.get("value") == 0 else estimate
        # A completed job counts for at least its price, so that a rerun plans as the first run did.
        seconds = max(entry.seconds, billed) if completed else billed
        entry.update(billing="settled", seconds=seconds, units=usage.get("value"))

    def refresh(self, entry: Entry) -> None:
        """Learn whether an entry was sent and what it cost, where that is not known yet."""
        if entry.state == "intended":
            self.find_by_tag(entry)
        if entry.job_id is None or entry.billing == "settled":
            return
        try:
            self.poll(entry)
        except ServiceError:
            if entry.state in OPEN_STATES:
                raise
            entry.update(billing="pending")  # it has ended, perhaps in an instance that is gone

    def settle(self, entries: Iterable[Entry]) -> None:
        """Read the bills that are outstanding. If the service cannot be reached, they wait."""
        with suppress(ServiceError):
            for entry in entries:
                if entry.job_id is not None and entry.billing != "settled":
                    with entry.journal.lock.held():
                        entry.reload()
                        self.refresh(entry)

    def result(self, entry: Entry) -> PrimitiveResult | None:
        """The result of a completed job; None if it is empty, gone or unreadable."""
        handle = self._handle(entry)

        def fetch() -> PrimitiveResult | None:
            # These come from decoding. A failure to reach the service has other types.
            with suppress(ValueError, TypeError, LookupError, AttributeError):
                return handle.result()
            return None

        with suppress(NotFoundError):
            return self._account.call(f"fetch the result of job {entry.job_id}", fetch)
        return None

    def cancel(self, entry: Entry) -> str:
        """Cancel an entry's job by its id, and its twins. Returns the status that follows."""
        if entry.job_id is not None:
            self.cancel_twins(entry)
        elif not self.find_by_tag(entry):
            return UNKNOWN
        if (status := self.poll(entry)) not in UNFINISHED:
            return status
        try:
            self._request_cancel(self._handle(entry))
        except ServiceError:
            if self.poll(entry) in UNFINISHED:  # and so not just finished
                raise
        return self.poll(entry)


def cancel_entry(entry: Entry) -> str:
    """Cancel an entry's job. Returns, in words, what the service then says of it."""
    with entry.journal.lock.held():
        entry.reload()
        if entry.state not in OPEN_STATES:
            return entry.state
        status = UNKNOWN
        if entry.instance is not None:
            status = Tracker(Account(entry.account, entry.instance)).cancel(entry)
        if status == UNKNOWN and entry.job_id is None:
            entry.update(state="cancelled", reason="Cancelled before it was sent.")
    if status == "DONE":
        return "completed; a rerun collects its result"
    if status in UNFINISHED:
        return f"still {status.lower()}, though the service took the request"
    return entry.state if entry.state == "cancelled" else f"{entry.state}. {entry.reason}"
