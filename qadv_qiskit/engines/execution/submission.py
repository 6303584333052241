"""Sending jobs to IBM Quantum, each at most once, however many processes ask for it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from qadv_qiskit.engines.execution.account import Account
from qadv_qiskit.engines.execution.admission import Admission, Ticket
from qadv_qiskit.engines.execution.budget import LedgerBudget
from qadv_qiskit.engines.execution.jobs import Job, total_usage
from qadv_qiskit.engines.execution.journal import Journal, Origin
from qadv_qiskit.engines.execution.limits import MAX_JOB_TAGS, OPEN_PLAN_BATCH_SECONDS
from qadv_qiskit.engines.execution.runtime import RuntimeOptions
from qadv_qiskit.engines.execution.tracking import Tracker
from qadv_qiskit.errors import InputError, ServiceError, SizeError

if TYPE_CHECKING:
    from qiskit_ibm_runtime import Batch, IBMBackend, RuntimeJobV2, Session

_OUR_TAGS = 2


def _batches(tickets: Sequence[Ticket]) -> list[list[Ticket]]:
    """Groups that would end within the life of an Open plan Batch, even at their time limits."""
    groups: list[list[Ticket]] = []
    seconds = 0
    for ticket in tickets:
        if not groups or seconds + ticket.time_limit > OPEN_PLAN_BATCH_SECONDS:
            groups.append([])
            seconds = 0
        groups[-1].append(ticket)
        seconds += ticket.time_limit
    return groups


class Sender:
    """Submits jobs.

    Args:
        mode: The user's own Batch, if their Estimator has one.

    Raises:
        InputError: If the options hold too many tags, or the mode is a Session.
    """

    def __init__(
        self,
        account: Account,
        options: RuntimeOptions,
        journal: Journal,
        budget: LedgerBudget,
        tracker: Tracker,
        mode: Session | None,
    ) -> None:
        self._account, self._options, self._journal = account, options, journal
        self._budget, self._tracker, self._mode = budget, tracker, mode
        self._admission = Admission(budget, journal, tracker, options.time_limit)
        self._users_batch()
        if len(options.tags) + _OUR_TAGS > MAX_JOB_TAGS:
            raise InputError(
                f"The Estimator has {len(options.tags)} job tags. A job holds {MAX_JOB_TAGS}, and "
                f"{_OUR_TAGS} are needed to find it again, so give it at most "
                f"{MAX_JOB_TAGS - _OUR_TAGS}."
            )

    def _users_batch(self) -> Batch | None:
        """The Estimator's Batch, or that of a `with` block, which the client would use too."""
        from qiskit_ibm_runtime import Batch
        from qiskit_ibm_runtime.utils.default_session import get_cm_session

        mode = self._mode or get_cm_session()
        if mode is not None and not isinstance(mode, Batch):
            raise InputError(
                "A Session is billed by the clock, even between jobs, so it cannot be priced or "
                "capped. Use the backend itself, or a Batch, outside any `with Session` block."
            )
        return mode

    def check(self, job: Job) -> None:
        """Refuse a job that the service would stop, or that could not be capped."""
        self._users_batch()
        limit = self._options.time_limit
        if limit is not None and job.usage.qpu_seconds > limit:
            raise SizeError(
                f"A job would take about {job.usage.qpu_seconds:,.1f} QPU seconds, and be stopped "
                f"after {limit}. Raise max_job_seconds, or lower max_job_shots."
            )

    def _check_life(self, batch: Batch, seconds: float) -> None:
        life = None
        with suppress(ServiceError):  # then the service is the judge
            life = (self._account.call("read the Batch", batch.details) or {}).get("max_time")
        if life is not None and seconds > life:
            raise SizeError(
                f"This needs about {seconds:,.0f} QPU seconds, but the Batch ends after {life:,}. "
                "Give the Estimator a backend, and the work is split into Batches that fit."
            )

    def _attach(self, job: Job, device: str) -> bool:
        """Give the job its entry, if another process or an earlier run has sent it."""
        entry = self._journal.find(job.key, device)
        # Whoever intended it no longer holds the lock, so it was sent then or never.
        if entry is None or not (entry.is_sent or self._tracker.find_by_tag(entry)):
            return False
        job.entry, job.reused = entry, True
        return True

    def send(self, jobs: Sequence[Job], backend: IBMBackend, origin: Origin) -> None:
        """Send as many of the jobs as the cap allows now. Those then have an `entry`."""
        with self._journal.lock.held(), self._budget.ledger.lock.held():
            unsent = [job for job in jobs if not self._attach(job, origin.device)]
            tickets = self._admission.admit(unsent, origin.device) if unsent else []
            if not tickets:
                return
            seconds = total_usage(unsent).qpu_seconds
            quota = self._account.of(origin.account, origin.instance).quota()
            quota.check(seconds, self._journal.units_per_second(origin.device))
            if (batch := self._users_batch()) is not None:
                self._check_life(batch, seconds)
            for group in _batches(tickets):
                with self._mode_for(group, backend) as mode:
                    for ticket in group:
                        self._submit(ticket, mode, origin)

    @contextmanager
    def _mode_for(
        self, group: Sequence[Ticket], backend: IBMBackend
    ) -> Iterator[Batch | IBMBackend]:
        from qiskit_ibm_runtime import Batch

        users = self._users_batch()
        if users is not None or len(group) == 1:
            yield self._mode or backend
            return
        batch = self._account.call("open a Batch", lambda: Batch(backend))
        try:
            yield batch
        finally:
            with suppress(ServiceError):  # a Batch also closes by itself
                self._account.call("close the Batch", batch.close)

    def _submit(self, ticket: Ticket, mode: Batch | IBMBackend, origin: Origin) -> None:
        job, time_limit, payer = ticket
        pubs = [part.estimator_pub() for part in job.parts]
        entry = self._journal.intend(
            job, origin, time_limit=time_limit, payer=payer, billing="open"
        )
        estimator = self._options.estimator(mode, job)
        estimator.options.environment.job_tags = [*self._options.tags, "qadv", entry.tag]
        estimator.options.max_execution_time = time_limit
        tried = False

        def attempt() -> RuntimeJobV2 | None:
            nonlocal tried
            if tried and self._tracker.find_by_tag(entry):
                return None
            tried = True
            return estimator.run(pubs)

        try:
            handle = self._account.call(f"submit a job to {origin.device}", attempt)
        except ServiceError:
            with suppress(ServiceError):  # the reply may have been lost after the job was made
                self._tracker.find_by_tag(entry)
            if not entry.is_sent:
                raise
        else:
            if handle is not None:
                self._tracker.sent(entry, handle)
                self._tracker.cancel_twins(entry)
        job.entry, job.reused = entry, False
