import pytest

from segbanana import InputError, Settings
from segbanana.settings import load_settings


def test_a_file_changes_only_its_keys_and_flags_win_over_it(tmp_path):
    (config := tmp_path / "s.toml").write_text('device = "cuda"\n[agent]\nrounds = 1\n')
    settings = load_settings(config, device="cpu", engine=None)
    assert (settings.device, settings.engine, settings.agent.rounds) == ("cpu", "local", 1)
    assert settings.agent.candidates == Settings().agent.candidates == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows_editors_are_read(tmp_path, encoding):
    (config := tmp_path / "s.toml").write_bytes("[models]\r\nsam = 'C:\\modèles'\r\n".encode(encoding))
    assert load_settings(config).models.sam == "C:\\modèles"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[agent]\nround = 2", "no setting agent.round.*rounds"),
        ("[agent]\nrounds = 0", "agent.rounds is 0"),
        ('[agent]\nediting = "no"', "agent.editing is 'no'"),
        ("cache_gb = nan", "cache_gb"),
        ("version = 2", "version is 2"),
        ("agent = 3", "agent is 3"),
        ("device = cpu", "not valid TOML"),
    ],
)
def test_a_wrong_setting_is_named_with_its_file(tmp_path, text, cause):
    (config := tmp_path / "s.toml").write_text(text)
    with pytest.raises(InputError, match=f"s.toml: .*{cause}"):
        load_settings(config)
