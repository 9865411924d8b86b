"""The `airweft` command. Each command imports what it needs only once it runs."""

import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, CycloptsError, Parameter
from pydantic import ValidationError

import airweft
from airweft.cli import data, redundancy
from airweft.hpc.errors import RunError
from airweft.jobs.classify.config import ClassifyOptions
from airweft.jobs.errors import InputError
from airweft.jobs.options import explain

if TYPE_CHECKING:
    from airweft.jobs.classify.run import Classification

BAD_INPUT = 2

app = App(
    name="airweft",
    help="Studies of air-quality monitoring networks, on a GPU or the CPU.",
    version=airweft.__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for data_command in (data.ingest, data.inspect, data.export):
    app.command(data_command)
app.command(redundancy.redundancy)


@app.command
def classify(network: Path, /, *, options: Annotated[ClassifyOptions, Parameter(name="*")]) -> None:
    """Predict a pollutant's next level with 30 models, and find the sensors that matter.

    Parameters
    ----------
    network
        A network made by `airweft ingest`.
    """
    from airweft.jobs.classify.run import run_study
    from airweft.kernels.device import own_process

    own_process()
    _tell(run_study(network, options))


@app.command
def demo(*, out: Path = Path("demo")) -> None:
    """Run the classifier study on a simulated port city.

    Parameters
    ----------
    out
        The folder for the simulated network and the run.
    """
    from airweft.kernels.device import own_process

    own_process()
    print("Simulated data: the next hour's NO2 in a port city.", flush=True)
    _tell(airweft.demo(out))


def _tell(result: "Classification") -> None:
    from airweft.jobs.classify.verdict import verdict

    for answer in result.answers.to_dict("records"):
        print(f"{answer['station']}:", *verdict(answer))
    for station, reason in result.skipped.items():
        print(f"{station} was left out: {reason}")
    if failed := result.summary.query("status == 'failed'")["model"].unique().tolist():
        print(f"Could not be fitted: {', '.join(failed)}.")
    print(f"Report: {result.report}" if result.report else "Give --out for a report and tables.")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status."""
    try:
        app(arguments, exit_on_error=False, print_error=False)
    except CycloptsError as error:
        cause = error.__cause__
        return _refuse(explain(cause) if isinstance(cause, ValidationError) else error)
    except (InputError, RunError, OSError) as error:
        return _refuse(error)
    except ValueError as error:
        from airweft.kernels.device import DeviceError  # brings NumPy, which --help can do without

        if not isinstance(error, DeviceError):
            raise
        return _refuse(error)
    except KeyboardInterrupt:
        print("\nInterrupted. A run with --out goes on from here if repeated.", file=sys.stderr)
        sys.stdout.flush()
        os._exit(128 + signal.SIGINT)  # a normal exit would wait for the kernels in flight
    return 0


def _refuse(reason: object) -> int:
    print(f"airweft: {reason}", file=sys.stderr)
    return BAD_INPUT
