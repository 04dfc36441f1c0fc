"""The files that PANNs' authors publish (Kong et al. 2020; weights under CC BY 4.0)."""

import csv
from pathlib import Path

from oddear.embed.download import Published
from oddear.embed.settings import ModelSettings

_ZENODO = "https://zenodo.org/records/3987831/files"

CHECKPOINTS = {
    "panns": Published(
        "Cnn14_mAP=0.431.pth",
        f"{_ZENODO}/Cnn14_mAP%3D0.431.pth?download=1",
        327_428_481,
        "0dc499e40e9761ef5ea061ffc77697697f277f6a960894903df3ada000e34b31",
    ),
    "panns-16k": Published(
        "Cnn14_16k_mAP=0.438.pth",
        f"{_ZENODO}/Cnn14_16k_mAP%3D0.438.pth?download=1",
        358_668_570,
        "e2ee543a27919542c2ea03eabaa70b24dcd4e6c8e05621de6b67a94e4c5058e6",
    ),
}

TAG_NAMES = Published(
    "class_labels_indices.csv",
    "https://raw.githubusercontent.com/qiuqiangkong/audioset_tagging_cnn/"
    "d2f4b8c18eab44737fcc0de1248ae21eb43f6aa4/metadata/class_labels_indices.csv",
    14_675,
    "cdd1049833c4b86127c2773ac0d14a2754b6a6d0d1798002ed5c66e699708429",
)


def local_copy(file: Published, settings: ModelSettings) -> Path | None:
    """A true copy that is already here: ours, or one that `panns_inference` left."""
    places = file.path(settings), Path("~/panns_data", file.name).expanduser()
    return next(filter(file.matches, places), None)


def tag_names(settings: ModelSettings) -> list[str]:
    """AudioSet's class names, or none if they have not been downloaded."""
    path = local_copy(TAG_NAMES, settings)
    lines = path.read_text(encoding="utf-8").splitlines() if path else []
    return [row["display_name"] for row in csv.DictReader(lines)]
