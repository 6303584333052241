"""Running jobs on IBM Quantum so that none is lost or paid for twice."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from math import ceil
from typing import Any

import numpy as np
from tqdm import tqdm

from qadv_qiskit.engines.execution.account import Account, logger
from qadv_qiskit.engines.execution.jobs import MAX_JOB_SECONDS, Job, Sampling
from qadv_qiskit.engines.execution.journal import OPEN_STATES, Entry, Journal
from qadv_qiskit.engines.execution.local import Done
from qadv_qiskit.engines.execution.profiles import Profile
from qadv_qiskit.engines.execution.runtime import RuntimeOptions, check_size, read_result
from qadv_qiskit.errors import JobError, ServiceError

_PROGRESS = {"DONE": 0, "RUNNING": 1, "QUEUED": 2, "INITIALIZING": 2}
_UNFINISHED = ("INITIALIZING", "QUEUED", "RUNNING")
_LONGEST_POLL = 15.0


class ServiceRunner:
    """Sends journalled jobs, finds them again by id or tag, and waits for them.

    Args:
        mode: The user's own Session or Batch, if their Estimator has one.
    """

    def __init__(
        self,
        account: Account,
        backend: Any,
        options: RuntimeOptions,
        journal: Journal,
        profile: Profile,
        mode: Any = None,
    ) -> None:
        self.account, self.backend = account, backend
        self._options, self._journal, self._profile, self._mode = options, journal, profile, mode

    def sampling(self, shots: int | None) -> Sampling:
        assert shots is not None
        return self._options.sampling(shots)

    def check(self, job: Job) -> None:
        check_size(job)

    def run(self, jobs: Sequence[Job], done: Done) -> None:
        handles = {job: handle for job in jobs if (handle := self._recover(job.entry)) is not None}
        unsent = [job for job in jobs if job not in handles]
        try:
            self._send(unsent, handles)
        except ServiceError as error:
            if handles:
                error.add_note(f"{len(handles)} job(s) were sent. Run again to pick them up.")
            raise
        self._collect(handles, done)

    def _status(self, handle: Any) -> str:
        return self.account.call(f"check job {handle.job_id()}", handle.status)

    def _adopt(self, entry: Entry, known: Any = None) -> Any:
        """The one job to keep among those with the entry's tag. Twins are cancelled."""
        found = {handle.job_id(): handle for handle in self.account.tagged(entry.tag)}
        if known is not None:
            found[known.job_id()] = known
        ranked = list(found.values())
        if len(ranked) > 1:
            ranked.sort(key=lambda handle: _PROGRESS.get(self._status(handle), 3))
        if ranked and ranked[0].job_id() != entry.job_id:
            self._journal.update(entry, state="submitted", job_id=ranked[0].job_id())
        for twin in ranked[1:]:
            if self._status(twin) in _UNFINISHED:
                logger.warning("Cancelling job %s, a twin of %s.", twin.job_id(), entry.job_id)
                with suppress(ServiceError):  # it has finished in the meantime
                    self.account.call(f"cancel job {twin.job_id()}", twin.cancel)
        return ranked[0] if ranked else None

    def _settle(self, entry: Entry, handle: Any) -> Any:
        """`_adopt` for a job whose id is known, and which a failed search must not lose."""
        try:
            return self._adopt(entry, handle)
        except ServiceError as error:
            logger.warning("Could not look for twins of job %s. %s", entry.job_id, error)
            return handle

    def _recover(self, entry: Entry) -> Any:
        """The job that an earlier run sent for this entry, if any."""
        if entry.job_id is None:
            return None if entry.fresh else self._adopt(entry)
        job_id = entry.job_id
        try:
            handle = self.account.call(
                f"find job {job_id}", lambda: self.account.service.job(job_id)
            )
        except ServiceError as error:
            if "RuntimeJobNotFound" in str(error):
                self._journal.update(entry, state="failed", reason="The service has no such job.")
                error.add_note("Run again to send it anew.")
            raise
        return self._settle(entry, handle)

    def _send(self, jobs: Sequence[Job], handles: dict[Job, Any]) -> None:
        from qiskit_ibm_runtime import Batch

        if not jobs:
            return
        self.account.check_quota(sum(job.usage.qpu_seconds for job in jobs))
        batch = None
        if self._mode is None and len(jobs) > 1:
            batch = self.account.call("open a Batch", lambda: Batch(self.backend))
        try:
            for job in jobs:
                handles[job] = self._submit(job, self._mode or batch or self.backend)
        finally:
            if batch is not None:
                with suppress(ServiceError):  # a Batch also closes by itself
                    self.account.call("close the Batch", batch.close)

    def _submit(self, job: Job, mode: Any) -> Any:
        entry, pubs = job.entry, [part.estimator_pub() for part in job.parts]
        estimator = self._options.estimator(mode, job)
        options = estimator.options
        options.environment.job_tags = [*options.environment.job_tags, "qadv", entry.tag]
        # The service stops a job that runs far past its price.
        limit = min(ceil(2 * job.usage.qpu_seconds + 10), MAX_JOB_SECONDS)
        options.max_execution_time = min(limit, options.max_execution_time or limit)
        tried = False

        def attempt() -> Any:
            nonlocal tried
            if tried and (earlier := self._adopt(entry)) is not None:
                return earlier
            tried = True
            return estimator.run(pubs)

        try:
            handle = self.account.call(f"submit a job to {self.backend.name}", attempt)
        except ServiceError:
            # The reply may have been lost after the job was made.
            with suppress(ServiceError):
                if (handle := self._adopt(entry)) is not None:
                    return handle
            raise
        self._journal.update(entry, state="submitted", job_id=handle.job_id())
        return self._settle(entry, handle)

    def _collect(self, handles: dict[Job, Any], done: Done) -> None:
        waiting, failures = dict(handles), []
        timeout, start, pause = self._profile.timeout, time.monotonic(), 0.1
        hidden = self._profile.progress is False
        with tqdm(total=len(waiting), desc=self.backend.name, unit="job", disable=hidden) as bar:
            while waiting:
                states = {job: self._status(handle) for job, handle in waiting.items()}
                for job, state in states.items():
                    if state in ("DONE", "ERROR", "CANCELLED"):
                        if failure := self._conclude(job, waiting.pop(job), state, done):
                            failures.append(failure)
                        bar.update()
                counts = Counter(states[job].lower() for job in waiting)
                bar.set_postfix_str(", ".join(f"{n} {state}" for state, n in counts.items()))
                if waiting and timeout is not None and time.monotonic() - start >= timeout:
                    failures += [
                        f"Job {handle.job_id()} is still {states[job].lower()} after the timeout "
                        f"of {timeout:g} s. It goes on, and a rerun picks it up."
                        for job, handle in waiting.items()
                    ]
                    break
                if waiting:
                    time.sleep(pause)
                    pause = min(1.3 * pause, _LONGEST_POLL)
        if failures:
            kept = len(handles) - len(failures)
            raise JobError(" ".join(failures) + f" The results of {kept} other job(s) are kept.")

    def _conclude(self, job: Job, handle: Any, state: str, done: Done) -> str | None:
        """Record a finished job. Returns what went wrong with it, if anything did."""
        name = handle.job_id()
        if state == "DONE":
            result = self.account.call(f"fetch the result of job {name}", handle.result)
            results = [read_result(item, job.sampling) for item in result]
            if all(np.isfinite(measured.values).all() for measured in results):
                done(job, results)
                with suppress(ServiceError):
                    charged = self.account.call(f"read the usage of job {name}", handle.usage)
                    self._journal.update(job.entry, seconds=max(job.entry.seconds, charged or 0))
                return None
            reason = "Its values are not finite; error mitigation cannot undo noise this strong."
        else:
            # The client keeps the reason for a cancellation only in this field.
            parts = (getattr(handle, "_reason", None), handle.error_message())
            said = [part for part in parts if part]
            reason = said[-1] if said and said[0] in said[-1] else " ".join(said)
            reason = " ".join(self.account.scrub(reason or "No reason was given.").split())
        outcome = "cancelled" if state == "CANCELLED" else "failed"
        self._journal.update(job.entry, state=outcome, reason=reason)
        return f"Job {name} {'was cancelled' if outcome == 'cancelled' else 'failed'}: {reason}"


def cancel_entry(journal: Journal, entry: Entry) -> None:
    """Cancel an entry's job and its twins. One that has finished is left for a rerun to collect."""
    if entry.state not in OPEN_STATES:
        return
    if entry.instance is not None:
        account = Account(entry.account, entry.instance)
        handles = account.tagged(entry.tag)
        states = [account.call(f"check job {handle.job_id()}", handle.status) for handle in handles]
        for handle, state in zip(handles, states, strict=True):
            if state in _UNFINISHED:
                account.call(f"cancel job {handle.job_id()}", handle.cancel)
        if "DONE" in states:
            return
    journal.update(entry, state="cancelled", reason="Cancelled with qadv jobs.")
