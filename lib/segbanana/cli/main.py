"""The `segbanana` program."""

from typing import Annotated

import typer

from segbanana import __version__
from segbanana.cli import skills
from segbanana.cli.accept import accept
from segbanana.cli.batch import batch
from segbanana.cli.cache import cache
from segbanana.cli.calibrate import calibrate
from segbanana.cli.check import check
from segbanana.cli.compare import compare
from segbanana.cli.demo import demo
from segbanana.cli.doctor import doctor
from segbanana.cli.download import download
from segbanana.cli.evaluate import evaluate
from segbanana.cli.failures import explained
from segbanana.cli.importing import import_
from segbanana.cli.measure import measure
from segbanana.cli.segment import segment
from segbanana.cli.serve import serve
from segbanana.cli.train import train

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command()(explained(demo))
app.command()(explained(segment))
app.command()(explained(check))
app.command()(explained(accept))
app.command("import")(explained(import_))
app.command()(explained(batch))
app.command()(explained(train))
app.command()(explained(measure))
app.command()(explained(evaluate))
app.command()(explained(compare))
app.command()(explained(calibrate))
app.command()(explained(serve))
app.command()(explained(doctor))
app.command()(explained(download))
app.command()(explained(cache))
app.add_typer(skills.app, name="skills")


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"segbanana {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Segment any structure in a scan from a few examples, and learn which slices to check.

    For research use only: not a medical device.
    """


def main() -> None:
    app(prog_name="segbanana")
