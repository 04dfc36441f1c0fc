import json
from pathlib import Path

import jsonschema
import numpy as np
import pytest

from oddear.pipeline.schemas import schemas
from rig import RATE, Rig, meal

FOLDER = Path(__file__).parents[2] / "schemas"


def test_the_files_are_what_the_code_generates():
    assert {file.name: file.read_text() for file in FOLDER.iterdir()} == schemas()


def test_what_is_published_fits_its_schema():
    rig = Rig()
    rig.file(meal())
    rig.file(np.zeros(5 * RATE))
    rig.put(b"garbage")
    for name, items in ("event", rig.events), ("alert", rig.alerts), ("rejection", rig.rejections):
        schema = json.loads((FOLDER / f"{name}.schema.json").read_text())
        published = json.loads(items[-1].model_dump_json())
        jsonschema.validate(published, schema)
        with pytest.raises(jsonschema.ValidationError):
            jsonschema.validate(published | {"id": None}, schema)
