"""How well scores rank anomalous clips above normal ones."""

from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score

from oddear.arrays import Bools, Floats


@dataclass(frozen=True)
class Quality:
    clips: int
    anomalous: int
    auc: float
    auc_margin: float | None
    """Half of the 95 % interval; None with a single clip of either kind."""
    partial_auc: float
    max_fpr: float
    precision_at_k: float
    k: int
    recall: float
    """Of the verdicts, as is the false-alarm rate. The figures above are of the scores."""
    false_alarm_rate: float


def measure(truth: Bools, scores: Floats, flagged: Bools, k: int | None, max_fpr: float) -> Quality:
    k = min(k or int(truth.sum()), len(truth))
    return Quality(
        clips=len(truth),
        anomalous=int(truth.sum()),
        auc=float(roc_auc_score(truth, scores)),
        auc_margin=_margin(*_placements(truth, scores)),
        partial_auc=float(roc_auc_score(truth, scores, max_fpr=max_fpr)),
        max_fpr=max_fpr,
        precision_at_k=precision_at(k, truth, scores),
        k=k,
        recall=float(flagged[truth].mean()),
        false_alarm_rate=float(flagged[~truth].mean()),
    )


def precision_at(k: int, truth: Bools, scores: Floats) -> float:
    """Clips that tie for the last places share them, so the order of the rows cannot matter."""
    last = np.sort(scores)[-k]
    above = scores > last
    return float((truth[above].sum() + (k - above.sum()) * truth[scores == last].mean()) / k)


def difference_margin(truth: Bools, scores: Floats, others: Floats) -> float | None:
    """Half of the 95 % interval of the difference between two AUCs on the same clips."""
    ours, theirs = _placements(truth, scores), _placements(truth, others)
    return _margin(ours[0] - theirs[0], ours[1] - theirs[1])


def _placements(truth: Bools, scores: Floats) -> tuple[Floats, Floats]:
    """For each clip, the share of the other kind that it outranks (DeLong et al. 1988)."""

    def outranked(own: Floats, other: Floats) -> Floats:
        other = np.sort(other)
        return (other.searchsorted(own, "left") + other.searchsorted(own, "right")) / 2 / len(other)

    return outranked(scores[truth], scores[~truth]), outranked(scores[~truth], scores[truth])


def _margin(*placements: Floats) -> float | None:
    if min(map(len, placements)) < 2:
        return None
    return 1.96 * float(np.sqrt(sum(own.var(ddof=1) / len(own) for own in placements)))
