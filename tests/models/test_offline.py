"""`download` and `doctor`, with placeholders for the weights."""

from pathlib import Path

import pytest

from cohort.exports import run
from segbanana.settings import load_settings

ROLES = ("dino", "sam", "text", "encoder")
DOWNLOAD = ("download", "usb", "--config", "sources.toml")


@pytest.fixture
def settings(tmp_path, monkeypatch):
    """Of a folder as version 0.1 wrote it."""
    monkeypatch.chdir(tmp_path)
    for role in ROLES:
        Path("from", role).mkdir(parents=True)
        for name in ("config.json", "model.safetensors", "tokenizer.json", "tokenizer_config.json"):
            Path("from", role, name).write_text(role)
    Path("sources.toml").write_text("[models]\n" + "".join(f'{role} = "./from/{role}"\n' for role in ROLES))
    assert run(*DOWNLOAD).exit_code == 0
    Path("usb/encoder").rename("dropped")
    path = Path("usb/settings.toml")
    path.write_text("".join(line for line in path.read_text().splitlines(True) if not line.startswith("encoder")))
    return path


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_an_earlier_download_is_completed_and_keeps_its_edits(settings, encoding, newline):
    edited = f"cache_gb = 3  # é\n{settings.read_text()}[agent]\nrounds = 1\n"
    settings.write_text(edited, encoding, newline=newline)
    assert run(*DOWNLOAD).exit_code == 0
    assert Path(load_settings(settings).models.encoder, "model.safetensors").read_text() == "encoder"
    assert [line for line in settings.read_text(encoding).splitlines() if "encoder" not in line] == edited.splitlines()


def test_an_encoder_of_the_users_own_is_kept(settings):
    settings.write_text(edited := settings.read_text() + 'encoder = "my/own"\n')
    done = run(*DOWNLOAD)
    assert (done.exit_code, "names other models" in done.stderr, settings.read_text()) == (2, True, edited)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("line", "found"), [("", "timm/resnet18"), ('encoder = "./from/encoder"', "No encoder for training")]
)
def test_the_doctor_checks_the_encoder_but_passes_without_it(settings, line, found):
    Path("own.toml").write_text(f"[models]\n{line}")
    done = run("doctor", "--config", "own.toml")
    assert (done.exit_code, found in done.stdout) == (0, True)
