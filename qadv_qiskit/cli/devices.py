"""`qadv backends` and `qadv jobs`."""

from __future__ import annotations

from pathlib import Path

import click

from qadv_qiskit.cli import options
from qadv_qiskit.errors import InputError


@click.command()
@click.argument("name", required=False)
@options.config
def backends(name: str | None, config: str | None) -> None:
    """List the engine profiles, or check the one called NAME. Nothing is spent."""
    from qadv_qiskit.engines.execution.profiles import make_profile, read_profiles

    if name is None:
        for key, (settings, path) in read_profiles(config).items():
            profile = make_profile(settings, f"The profile {key!r} in {path}")
            device = profile.device or ("least busy" if profile.kind == "ibm" else "")
            shots = f"{profile.shots:,} shots" if profile.shots else "exact values"
            cap = "" if profile.max_qpu_seconds is None else f"cap {profile.max_qpu_seconds:g} s"
            click.echo(f"{key:16} {profile.kind:6} {device:16} {shots:14} {cap}".rstrip())
        return
    engine = options.make_engine(name, config=config)
    click.echo(f"{engine!r} is ready.")
    if (executor := getattr(engine, "executor", None)) and executor.device.errors:
        device = executor.device
        error = device.errors.typical_gate()
        click.echo(
            f"{device.target.num_qubits} qubits; lower-quartile two-qubit error {error:.2%}."
        )
        if account := getattr(executor.runner, "account", None):
            status = account.call("read the device's status", executor.runner.backend.status)
            click.echo(f"Status {status.status_msg}, with {status.pending_jobs} job(s) waiting.")
            click.echo(account.quota())


@click.command()
@click.option("--cancel", multiple=True, metavar="JOB", help="Cancel a job by its id or tag.")
@click.option("--cancel-all", is_flag=True, help="Cancel every unfinished job in the journal.")
@options.journal
def jobs(cancel: tuple[str, ...], cancel_all: bool, journal: str | None) -> None:
    """List the journal's jobs as last seen, or cancel some.

    A ~ marks QPU seconds that are still an estimate.
    """
    from qadv_qiskit.engines.execution.journal import OPEN_STATES, Journal, default_path
    from qadv_qiskit.engines.execution.tracking import cancel_entry

    path = Path(journal).expanduser() if journal else default_path()
    cancelling = bool(cancel) or cancel_all
    entries = Journal(path, read_only=not cancelling).entries() if path.exists() else []
    if unknown := set(cancel) - {name for entry in entries for name in (entry.job_id, entry.tag)}:
        raise InputError(f"The journal {path} has no job {min(unknown)}.")
    if not entries:
        click.echo(f"There are no jobs in {path}.")
        return
    if cancelling:
        for entry in entries:
            named = entry.job_id in cancel or entry.tag in cancel
            if named or (cancel_all and entry.state in OPEN_STATES):
                outcome = cancel_entry(entry)
                click.echo(f"{entry.job_id or entry.tag}: {outcome}")
        return
    click.echo(f"{'Job':22} {'State':10} {'Device':14} {'Shots':>10} {'QPU s':>7}  Created")
    for entry in entries:
        seconds = f"{entry.cost:.1f}" if entry.billing == "settled" else f"~{entry.cost:.1f}"
        click.echo(
            f"{entry.job_id or entry.tag:22} {entry.state:10} {entry.device:14} {entry.shots:10,} "
            f"{seconds:>7}  {entry.created}  {entry.reason or ''}".rstrip()
        )
