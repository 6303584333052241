"""The cap on QPU time: what counts against it, and which work it allows."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from math import inf
from typing import NamedTuple
from uuid import uuid4

from qadv_qiskit.engines.execution.journal import Entry, Journal
from qadv_qiskit.engines.execution.ledger import Claim, Ledger, run_id
from qadv_qiskit.engines.usage import Usage
from qadv_qiskit.errors import BudgetError

ROUNDING = 1e-9


class Budget:
    """The seconds spent by a simulator that has no cap and no journal, and so shares nothing."""

    cap: float | None = None
    _spent = 0.0

    @property
    def spent(self) -> float:
        """The seconds counted so far."""
        return self._spent

    @contextmanager
    def operation(self, price: Callable[[], Usage]) -> Iterator[None]:
        """A piece of work, refused as a whole if it would pass the cap."""
        yield

    def check(self, usage: Usage) -> None:
        """Refuse work that would pass the cap."""

    def has_spare(self, usage: Usage) -> bool:
        """Whether work that was not planned for fits beside the work that was."""
        return True

    def charge(self, seconds: float, planned: bool = True) -> None:
        """Count the seconds of jobs that no journal records."""
        self._spent += seconds


class Statement(NamedTuple):
    """Where a budget stands.

    Attributes:
        entries: Every attempt at the journalled jobs that were asked for.
        spent: The seconds that they and the other jobs count for.
        paid: For each operation, the part of its price that is for jobs already sent.
    """

    entries: list[Entry]
    spent: float
    paid: dict[str, float]


class LedgerBudget(Budget):
    """A cap that is kept in the run's ledger, so that engines and workers can share it.

    A job counts once it is asked for, whoever sent it, and so does each failed attempt at it.

    Args:
        name: Budgets of one name are one budget. None makes one that is this engine's alone.
        resumable: Whether the jobs of an interrupted operation are found again.

    Attributes:
        settle: Brings entries up to date with the service's bills, where there is a service.
    """

    def __init__(self, cap: float | None, name: str | None, resumable: bool) -> None:
        self.cap, self.ledger, self._resumable = cap, Ledger(), resumable
        self.settle: Callable[[Sequence[Entry]], None] | None = None
        self._name, self._operation = name or uuid4().hex, ""
        # Other runs of the same script share a profile's cap, once they have a job in common.
        self._script = f"{self.ledger.script} {self._name} "
        self._payer = self._script + run_id()

    def statement(self) -> Statement:
        """The budget as the ledger and the journals have it now."""
        claims = self.ledger.claims(self._name)
        keys: dict[tuple[str, str], list[str]] = defaultdict(list)
        for claim in claims:
            if claim.journal:
                keys[claim.journal, claim.device].append(claim.key)
        entries = [
            entry
            for (path, device), some in keys.items()
            for entry in Journal(path).attempts(some, device)
        ]
        sent = {(str(e.journal.path), e.key, e.device) for e in entries if e.is_sent}
        paid: dict[str, float] = defaultdict(float)
        for claim in claims:
            is_sent = not claim.journal or (claim.journal, claim.key, claim.device) in sent
            if claim.planned and is_sent:
                paid[claim.operation] += claim.seconds
        unjournalled = sum(claim.seconds for claim in claims if not claim.journal)
        return Statement(entries, unjournalled + sum(entry.cost for entry in entries), paid)

    def _read_bills(self) -> None:
        if self.settle is not None:
            self.settle(self.statement().entries)

    @property
    def spent(self) -> float:
        self._read_bills()
        return self.statement().spent

    def _unpaid(self, statement: Statement) -> dict[str, float]:
        """For each operation under way, the seconds set aside for the rest of it."""
        running = self.ledger.running(self._name)
        return {name: max(price - statement.paid[name], 0.0) for name, price in running.items()}

    def _left(self, statement: Statement) -> float:
        return inf if self.cap is None else self.cap - statement.spent

    def refusal(self, usage: Usage, left: float, cause: str = "") -> BudgetError:
        """The error for work that does not fit in what is left."""
        return BudgetError(
            f"This would take about {usage.qpu_seconds:,.1f} QPU seconds ({usage.jobs:,} job(s), "
            f"{usage.circuits:,} circuit(s), {usage.shots:,} shots), but {max(left, 0):,.1f} of "
            f"the engine's {self.cap:g} are left. {cause}It was not sent. Use fewer rows, steps "
            "or shots, or raise max_qpu_seconds."
        )

    def _require(self, seconds: float, usage: Usage, statement: Statement, held: float) -> None:
        """Refuse `usage`, of which `seconds` are unpaid, unless that fits beside `held`."""
        left = self._left(statement) - held
        if seconds <= max(left, 0.0) + ROUNDING:
            return
        failed = sum(entry.cost for entry in statement.entries if not entry.is_sent)
        cause = f"Failed attempts took {failed:,.1f}. " if failed else ""
        cause += f"Other work under way has set aside {held:,.1f}. " if held else ""
        raise self.refusal(usage, left, cause)

    @contextmanager
    def operation(self, price: Callable[[], Usage]) -> Iterator[None]:
        usage = Usage()
        if self.cap is not None:
            usage = price()
            self._read_bills()

        def check(operation: str) -> None:
            if self.cap is not None:
                statement = self.statement()
                unpaid = self._unpaid(statement)
                own = unpaid.pop(operation)
                self._require(own, usage, statement, held=sum(unpaid.values()))

        # Not the seconds, which change with the device's calibration.
        size = f"{usage.jobs} {usage.circuits} {usage.shots}" if self._resumable else None
        with self.ledger.operation(self._name, size, usage.qpu_seconds, check) as self._operation:
            yield

    def check(self, usage: Usage) -> None:
        if self.cap is not None:
            self._require(usage.qpu_seconds, usage, self.statement(), held=0.0)

    def has_spare(self, usage: Usage) -> bool:
        statement = self.statement()
        return sum(self._unpaid(statement).values()) + usage.qpu_seconds <= self._left(statement)

    def charge(self, seconds: float, planned: bool = True) -> None:
        if seconds:
            claim = Claim("", uuid4().hex, "", self._operation, seconds, planned)
            self.ledger.claim(self._name, [claim])

    def claim(
        self, journal: Journal, device: str, works: Sequence[tuple[str, float]], planned: bool
    ) -> list[str]:
        """The journal's keys for some jobs, each given as a digest of its work and its price."""
        claims = [
            Claim(str(journal.path), work, device, self._operation, seconds, planned)
            for work, seconds in works
        ]
        return self.ledger.claim(self._name, claims)

    def other_runs(self, journal: Journal, entries: Sequence[Entry]) -> tuple[str, list[Entry]]:
        """Join the other runs of this script that sent any of `entries`.

        Returns:
            The payer to record with new jobs, and those runs' jobs that are not in `entries`.
        """
        payers = {e.payer for e in entries if e.payer and e.payer.startswith(self._script)}
        payer = journal.merge_payers(payers | {self._payer})
        known = {entry.tag for entry in entries}
        return payer, [e for e in journal.entries("payer = ?", payer) if e.tag not in known]
