import subprocess
import sys

import pytest

from segbanana import __version__


def run(*arguments):
    """The finished process, and the top-level packages it imported."""
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "segbanana", *arguments], capture_output=True, text=True
    )
    imports = [line.rpartition("|")[2] for line in done.stderr.splitlines() if line.startswith("import time:")]
    return done, {name.strip().partition(".")[0] for name in imports}


@pytest.mark.slow
@pytest.mark.parametrize("command", [(), ("demo",), ("segment",), ("evaluate",), ("calibrate",), ("serve",)])
def test_help_imports_nothing_heavy(command):
    done, imported = run(*command, "--help")
    assert done.returncode == 0
    assert done.stdout.startswith(" ".join(["Usage: segbanana", *command]))
    assert "typer" in imported
    assert not imported & {"torch", "transformers", "numpy", "SimpleITK", "monailabel"}


def test_version():
    assert run("--version")[0].stdout == f"segbanana {__version__}\n"


@pytest.mark.slow
@pytest.mark.parametrize("arguments", [("paint",), ("segment",), ("serve", "--studies=.", "--port=0")])
def test_wrong_usage_exits_with_2(arguments):
    done, _ = run(*arguments)
    assert done.returncode == 2
    assert "Error:" in done.stderr
