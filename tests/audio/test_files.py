import pytest

from oddear.audio.files import find_audio
from oddear.errors import OddearError


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_a_folder_gives_its_audio_at_any_depth_in_name_order(tmp_path):
    audio = touch(tmp_path, "a.WAV", "b/c/d.m4a", "b/repas d'été.Flac", "c.wav/e.opus", "d.aif")
    touch(tmp_path, "notes.txt", "._a.WAV", ".trash/x.wav", "a.wav.part", "list.m3u8")
    assert find_audio([tmp_path]) == audio


def test_named_files_keep_their_order_whatever_they_are_called_and_none_comes_twice(tmp_path):
    odd, z, a = touch(tmp_path, "take", "z.wav", "a.wav")
    assert find_audio([odd, z, tmp_path]) == [odd, z, a]


def test_links_are_followed_and_a_loop_of_them_ends(tmp_path):
    touch(tmp_path, "elsewhere/a.wav", "here/b.wav")
    (tmp_path / "here/link").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "here/loop").symlink_to(tmp_path / "here")
    assert [file.name for file in find_audio([tmp_path / "here"])] == ["b.wav", "a.wav"]


def test_a_missing_path_is_named(tmp_path):
    with pytest.raises(OddearError, match="absent: no such file"):
        find_audio([tmp_path / "absent"])
