"""The `qadv` command. Each subcommand imports the library only when it runs."""

from typing import Any

import click

from qadv_qiskit import __version__
from qadv_qiskit.cli.audit import audit
from qadv_qiskit.cli.devices import backends, jobs
from qadv_qiskit.cli.run import run
from qadv_qiskit.errors import QadvError


class _Refusal(click.ClickException):
    exit_code = 2  # 1 is for an audit that fails its requirement


_INTERRUPTED = 130  # as shells report Ctrl-C


def _with_notes(text: str, error: BaseException) -> str:
    return " ".join([text, *getattr(error, "__notes__", ())])


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except QadvError as error:
            raise _Refusal(_with_notes(str(error), error)) from error
        except (KeyboardInterrupt, click.Abort) as interrupt:
            click.echo(_with_notes("\nInterrupted.", interrupt), err=True)
            ctx.exit(_INTERRUPTED)


@click.group(cls=_Commands, commands=[run, audit, backends, jobs])
@click.version_option(__version__)
def main() -> None:
    """Attack, certify and harden quantum classifiers."""
