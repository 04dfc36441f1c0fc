import json
import re
from pathlib import Path

import click
import pytest
import soundfile
from click.testing import CliRunner

import oddear as api
from oddear.cli.main import COMMANDS, main
from oddear.cli.options import with_settings
from oddear.kafka.settings import KafkaSettings
from rig import RATE, meal


@pytest.fixture
def scan(tmp_path):
    soundfile.write(file := tmp_path / "meal.wav", meal(), RATE)

    def run(*flags, toml=None, **env):
        if toml:
            (tmp_path / "oddear.toml").write_bytes(toml.encode())
            flags += ("--config", str(tmp_path / "oddear.toml"))
        arguments = ["scan", str(file), "--embedder", "texture", "--format", "jsonl", *flags]
        return CliRunner().invoke(main, arguments, env=env, catch_exceptions=False)

    return run


def test_a_flag_beats_a_variable_which_beats_the_file(scan):
    toml = '\ufeffWindow-Seconds = 3\r\nbrokers = "for other commands"\r\n'
    results = [
        scan(toml=toml),
        scan(toml=toml, ODDEAR_WINDOW_SECONDS="4"),
        scan("--window-seconds", "5", toml=toml, ODDEAR_WINDOW_SECONDS="4"),
    ]
    assert [json.loads(r.stdout)["models"]["window_seconds"] for r in results] == ["3", "4", "5"]


def test_a_mistyped_setting_is_refused_with_the_nearest_name(scan, tmp_path):
    assert "did you mean neighbours?" in scan(toml="neighbors = 5").stderr
    assert "did you mean ODDEAR_BROKERS?" in scan(ODDEAR_BROKER="x").stderr
    assert "--neighbours" in scan("--neighbors", "5").stderr
    with pytest.raises(api.OddearError, match="did you mean embedder"):
        api.scan(tmp_path, embeder="texture")


def test_a_bad_value_or_file_is_refused_by_name(scan):
    assert "--false-alarm-rate" in scan("--false-alarm-rate", "5").stderr
    assert "not valid TOML" in scan(toml="embedder = texture").stderr


def test_a_bad_value_is_named_as_it_was_given(scan):
    toml, env = "neighbours = 0", {"ODDEAR_NEIGHBOURS": "0"}
    assert re.search(r"Error: neighbours in \S+oddear.toml: ", scan(toml=toml).stderr)
    assert "Error: ODDEAR_NEIGHBOURS: " in scan(toml=toml, **env).stderr
    assert "Error: --neighbours: " in scan("--neighbours", "0", toml=toml, **env).stderr


def test_a_section_in_the_file_is_not_taken_for_a_mistyped_setting(scan):
    assert "remove the heading [scan]" in scan(toml="[scan]\nneighbours = 5").stderr


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_has_help_and_is_in_the_manual(command):
    result = CliRunner().invoke(main, [command, "--help"], catch_exceptions=False)
    assert result.exit_code == 0 and "Usage:" in result.stdout
    manual = (Path(__file__).parents[2] / "docs/commands.md").read_text()
    assert re.search(f"`oddear {command}\\b", manual)


@pytest.mark.parametrize(("flags", "tls"), [([], None), (["--tls"], True), (["--no-tls"], False)])
def test_a_setting_that_is_on_off_or_implied_is_a_pair_of_flags(flags, tls):
    given = []
    command = with_settings(kafka=KafkaSettings)(lambda kafka: given.append(kafka.tls))
    CliRunner().invoke(click.command()(command), flags, catch_exceptions=False)
    assert given == [tls]
