import dataclasses
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from oddear.embed import isolated
from oddear.embed.cache import cached
from oddear.embed.choose import load_embedder
from oddear.embed.download import download
from oddear.embed.isolated import run_isolated
from oddear.embed.panns.published import TAG_NAMES, tag_names
from oddear.embed.settings import EmbedSettings, ModelSettings
from oddear.errors import ModelUnavailableError

CONTENT = bytes(range(256)) * 4000


@pytest.fixture
def file(mirror):
    (mirror.folder / "model=1.bin").write_bytes(CONTENT)
    return mirror.publish("model=1.bin")


@pytest.fixture
def settings(tmp_path):
    return ModelSettings(cache_dir=tmp_path / "cache")


def kept(settings):
    return [p.name for p in settings.cache_dir.glob("*/*") if p.suffix != ".lock"]


def test_a_file_is_downloaded_once_with_progress_on_standard_error(file, mirror, settings, capsys):
    assert download(file, settings).read_bytes() == CONTENT
    assert download(file, settings).read_bytes() == CONTENT
    assert len(mirror.requests) == 1
    printed = capsys.readouterr()
    assert "100%" in printed.err and not printed.out


def test_first_uses_at_once_share_one_download(file, mirror, settings):
    with ThreadPoolExecutor(4) as pool:
        contents = list(pool.map(lambda _: download(file, settings).read_bytes(), range(4)))
    assert contents == [CONTENT] * 4
    assert len(mirror.requests) == 1


def test_a_mirror_replaces_the_publisher(file, mirror, tmp_path):
    moved = dataclasses.replace(file, url=f"{mirror.url}/gone")
    with pytest.raises(ModelUnavailableError, match="answered 404"):
        download(moved, ModelSettings(cache_dir=tmp_path))
    mirrored = ModelSettings(cache_dir=tmp_path, model_mirror=mirror.url + "/")
    assert download(moved, mirrored).read_bytes() == CONTENT


@pytest.mark.parametrize(
    "served", [CONTENT[::-1], CONTENT + b"more", b"<html>Sign in</html>"], ids=len
)
def test_other_content_is_not_kept(file, mirror, settings, served):
    (mirror.folder / file.name).write_bytes(served)
    with pytest.raises(ModelUnavailableError, match="published SHA-256"):
        download(file, settings)
    assert kept(settings) == []


def test_a_broken_connection_leaves_nothing_and_the_next_try_works(file, mirror, settings):
    mirror.cut_after = 1000
    with pytest.raises(ModelUnavailableError, match="cannot download"):
        download(file, settings)
    assert kept(settings) == []
    mirror.cut_after = None
    assert download(file, settings).read_bytes() == CONTENT


def test_a_cached_file_that_changed_is_refused(file, settings):
    download(file, settings).write_bytes(CONTENT[::-1])
    with pytest.raises(ModelUnavailableError, match="delete it"):
        download(file, settings)


def test_a_killed_build_leaves_no_entry_and_its_waiter_builds_afresh(tmp_path):
    entry = tmp_path / "entry"
    script = (
        "import pathlib, sys; from oddear.embed.cache import cached\n"
        "cached(pathlib.Path(sys.argv[1]), lambda p: (p.write_text('half'), input('building\\n')))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        ThreadPoolExecutor(1) as pool,
        subprocess.Popen([sys.executable, "-c", script, entry], **pipes) as first,
    ):
        assert first.stdout.readline() == b"building\n"
        second = pool.submit(cached, entry, lambda path: path.write_text("whole"))
        with pytest.raises(TimeoutError):
            second.result(0.2)
        assert not entry.exists()
        first.kill()
        assert second.result().read_text() == "whole"
    assert [p.name for p in tmp_path.iterdir() if p.suffix != ".lock"] == ["entry"]


def test_a_cache_that_cannot_be_written_names_the_setting(file, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(ModelUnavailableError, match="--cache-dir"):
        download(file, ModelSettings(cache_dir=tmp_path / "file"))


def test_without_torch_panns_is_refused_before_any_download(mirror, tmp_path, monkeypatch):
    monkeypatch.setattr(isolated, "find_spec", lambda name: None if name == "torch" else name)
    with pytest.raises(ModelUnavailableError, match=r"\[panns\].*--embedder texture"):
        load_embedder(EmbedSettings(cache_dir=tmp_path, model_mirror=mirror.url))
    assert mirror.requests == []


def test_tag_names_left_by_panns_inference_are_used_if_true(
    shared, settings, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    copy = tmp_path / "panns_data" / TAG_NAMES.name
    copy.parent.mkdir()
    copy.write_bytes((shared / "models/audioset_labels.csv").read_bytes())
    names = tag_names(settings)
    assert (len(names), names[0], names[1]) == (527, "Speech", "Male speech, man speaking")
    copy.write_bytes(copy.read_bytes().replace(b"Speech", b"Speach"))
    assert tag_names(settings) == []


def test_an_isolated_call_returns_its_result_and_reports_its_death():
    assert run_isolated("math:hypot", 3, 4) == 5
    with pytest.raises(ModelUnavailableError, match="killed"):
        run_isolated("signal:raise_signal", 9)
