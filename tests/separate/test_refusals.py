import numpy as np
import pytest
import soundfile

from oddear.errors import OddearError
from oddear.separate.choose import load_separator


@pytest.mark.parametrize(
    ("query", "message"),
    [(" \t", "1 to 500 bytes"), ("dog " * 200, "1 to 500 bytes"), ("caf\udce9", "UTF-8")],
)
def test_a_query_that_is_blank_too_long_or_not_text_is_refused(tmp_path, query, message):
    with pytest.raises(OddearError, match=message):
        load_separator(query, tmp_path / "any.ckpt", tmp_path)


@pytest.mark.parametrize(
    ("file", "query", "status", "message"),
    [
        ("meal.wav", [], 2, "describe the target sound"),
        ("meal.wav", ["--separate", "a dog"], 1, "there is no file absent.ckpt"),
        ("notes.wav", ["--separate", "a dog"], 1, "notes.wav: it is not audio"),
    ],
)
def test_the_command_names_what_it_lacks(oddear, tmp_path, file, query, status, message):
    soundfile.write(tmp_path / "meal.wav", np.zeros(800), 8000)
    (tmp_path / "notes.wav").write_text("Buy more food.")
    flags = ["--separator", "absent.ckpt", "--cache-dir", "cache"]
    assert message in oddear("separate", file, *query, *flags, cwd=tmp_path, status=status).stderr
    assert {path.name for path in tmp_path.iterdir()} == {"meal.wav", "notes.wav"}
