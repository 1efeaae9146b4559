"""The program: its commands, and how it ends."""

import io
import sys

import typer

from visiontool.cli import data, doctor, evaluate, explain, export, models, predict, summary, train
from visiontool.core.console import notice
from visiontool.core.errors import UserError

app = typer.Typer(
    help="Classify, tag, detect, segment and find poses in images, in one pass.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
)
predict.register(app)
app.command(epilog=train.EXAMPLES)(train.train)
app.command("eval", epilog=evaluate.EXAMPLES)(evaluate.evaluate)
app.add_typer(data.app, name="data")
app.add_typer(models.app, name="models")
app.command(epilog=export.EXAMPLES)(export.export)
app.command(epilog=summary.EXAMPLES)(summary.summary)
app.command(epilog=explain.EXAMPLES)(explain.explain)
app.command()(doctor.doctor)


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may be beyond the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="visiontool")
    except UserError as error:
        _fail(str(error))
    except OSError as error:  # a full disk, a read-only folder
        _fail(f"{error.filename}: {error.strerror}." if error.filename else str(error))


def _fail(message: str) -> None:
    notice(f"Error: {message}", "red")
    sys.exit(2)
