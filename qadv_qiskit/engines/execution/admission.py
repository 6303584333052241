"""Which jobs may go to the service now, and with what time limit, so that the cap holds.

The service can bill a job up to its time limit. So a job is sent only if its price fits under the
cap while every job whose bill is not known counts at its limit. The total then passes the cap by
no more than the last job's limit less its price.
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from math import floor, inf
from typing import NamedTuple

from qadv_qiskit.engines.execution.budget import ROUNDING, LedgerBudget
from qadv_qiskit.engines.execution.jobs import Job, total_usage
from qadv_qiskit.engines.execution.journal import Entry, Journal
from qadv_qiskit.engines.execution.limits import MAX_JOB_SECONDS, default_time_limit
from qadv_qiskit.engines.execution.tracking import Tracker, ran_too_long

BILL_WAIT_SECONDS = 15.0


class Ticket(NamedTuple):
    """Leave to send one job."""

    job: Job
    time_limit: int
    payer: str | None


class Admission:
    """Hands out tickets. The caller holds the journal's lock and the ledger's.

    Args:
        time_limit: The seconds that the user allows each job, if they have said.
    """

    def __init__(
        self, budget: LedgerBudget, journal: Journal, tracker: Tracker, time_limit: int | None
    ) -> None:
        self._budget, self._journal, self._tracker = budget, journal, tracker
        self._time_limit = time_limit
        self._waiting_for_bills_since: float | None = None

    def _bills_are_late(self) -> bool:
        since = self._waiting_for_bills_since
        return since is not None and time.monotonic() - since >= BILL_WAIT_SECONDS

    def _at_risk(self, entries: Sequence[Entry]) -> float:
        """What may yet be billed beyond the estimates. Those of late bills are taken to stand."""
        billing = ("open",) if self._bills_are_late() else ("open", "pending")
        return sum(entry.possible_overrun for entry in entries if entry.billing in billing)

    def _stopped_at(self, job: Job, device: str) -> int:
        """The highest time limit at which the service has stopped this job; 0 if it has not."""
        attempts = self._journal.attempts([job.key], device)
        return max((entry.time_limit for entry in attempts if ran_too_long(entry)), default=0)

    def _standing(self) -> tuple[str, list[Entry], float]:
        """The payer of new jobs, all the jobs that count, and the seconds that other runs took."""
        for entry in self._budget.statement().entries:
            self._tracker.refresh(entry)
        entries = self._budget.statement().entries  # with any twins that were found
        payer, others = self._budget.other_runs(self._journal, entries)
        for entry in others:
            self._tracker.refresh(entry)
        return payer, entries + others, sum(entry.cost for entry in others)

    def admit(self, jobs: Sequence[Job], device: str) -> list[Ticket]:
        """Tickets for as many of the first jobs as fit now. The rest wait for bills.

        Raises:
            BudgetError: If the jobs would not fit even if nothing overran.
        """
        entries: list[Entry] = []
        payer, elsewhere, left = None, 0.0, inf
        if self._budget.cap is not None:
            payer, entries, elsewhere = self._standing()
            left = self._budget.cap - self._budget.statement().spent - elsewhere
        cause = f"Other runs of this script took {elsewhere:,.1f}. " if elsewhere else ""
        usage = total_usage(jobs)
        if usage.qpu_seconds > left + ROUNDING:
            raise self._budget.refusal(usage, left, cause)
        room, tickets = left - self._at_risk(entries), []
        for job in jobs:
            price = job.usage.qpu_seconds
            usual = default_time_limit(price)
            stopped_at = 0 if self._time_limit else self._stopped_at(job, device)
            if stopped_at > left:
                cause += f"An earlier attempt was stopped after {stopped_at} s. "
                raise self._budget.refusal(usage, left, cause)
            wanted = self._time_limit or max(usual, 2 * stopped_at)
            # A raised limit may use up the cap, but pass it no further than the usual one would.
            overrun = usual - price
            limit = floor(min(wanted, MAX_JOB_SECONDS, left + overrun) + ROUNDING)
            if max(price, limit - overrun) > room + ROUNDING:
                break
            tickets.append(Ticket(job, limit, payer))
            room -= limit
        self._note_the_wait(entries, blocked=not tickets)
        return tickets

    def _note_the_wait(self, entries: Sequence[Entry], blocked: bool) -> None:
        """Time how long pending bills alone hold jobs back. Once late, they are not waited for."""
        if self._bills_are_late() and any(entry.billing == "pending" for entry in entries):
            return
        running = any(entry.billing == "open" and entry.possible_overrun for entry in entries)
        if not blocked or running:
            self._waiting_for_bills_since = None
        elif self._waiting_for_bills_since is None:
            self._waiting_for_bills_since = time.monotonic()
