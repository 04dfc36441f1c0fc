import numpy as np
import pytest

from oddear.embed.checkpoint import read_checkpoint
from oddear.errors import OddearError

pytestmark = pytest.mark.torch


@pytest.fixture(params=["zip", "legacy"])
def save(request, tmp_path):
    import torch

    def save(contents):
        path = tmp_path / "model.pth"
        torch.save(contents, path, _use_new_zipfile_serialization=request.param == "zip")
        return path

    return save


def test_tensors_of_any_layout_come_back_beside_numpy_training_state(save):
    import torch

    grid = torch.arange(24.0).reshape(4, 6)
    model = torch.nn.BatchNorm2d(3).state_dict()
    model.update(turned=grid.T, inner=grid[1:, 2::2], half=grid.half(), count=torch.tensor(7))
    sampler = [np.arange(5), np.int64(2), np.float32(1)]
    read = read_checkpoint(save({"iteration": 9, "model": model, "sampler": sampler}))
    assert read["iteration"] == 9
    torch.testing.assert_close(read["model"], model, rtol=0, atol=0)


def test_a_checkpoint_holding_other_objects_is_refused(save, tmp_path):
    with pytest.raises(OddearError, match="holds Python objects"):
        read_checkpoint(save({"folder": tmp_path}))


def test_a_checkpoint_that_is_cut_short_is_refused(save):
    import torch

    path = save({"weight": torch.ones(1000)})
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(OddearError, match="cut short"):
        read_checkpoint(path)
