"""One labelled second: a healthy source, its faults, and what happened to it afterwards."""

import numpy as np

from models.health import damage
from models.health.signals import Rng, coded, converted, gain, log_uniform, noise
from models.health.sources import Sources
from oddear.arrays import Floats
from oddear.health.faults import HEAD_FAULTS

_RATES = {8000: 0.08, 16_000: 0.68, 22_050: 0.02, 32_000: 0.02, 44_100: 0.11, 48_000: 0.09}
_MARGIN_SECONDS = 0.04  # filters and codecs settle outside the second that is kept


def example(sources: Sources, rng: Rng) -> tuple[Floats, int, Floats]:
    """Samples, their rate, and a label per head fault: 1, 0, or NaN where none can be given."""
    rate = _rate(rng)
    to_rate = _rate(rng) if rng.random() < 0.22 else rate
    codec = rng.random() < 0.15
    untouched = rate == to_rate and not codec
    seconds = 1.0 if rng.random() < 0.93 else rng.uniform(0.11, 1)
    margin = round(_MARGIN_SECONDS * rate)
    span = range(margin, margin + int(seconds * rate))
    x, unsure = sources.draw(seconds + 2 * _MARGIN_SECONDS, rate, rng)
    x = x * min(
        max(gain(rng.uniform(-22, 3)), 1.5e-4 / float(x.std())), 0.99 / float(np.abs(x).max())
    )

    chance = rng.choice([0, 0.15, 0.33], p=[0.1, 0.3, 0.6])
    has = {fault: bool(rng.random() < chance) for fault in HEAD_FAULTS}
    has["clicks"] &= rng.random() < 0.5
    if not untouched and chance:  # the costly examples go where they are needed
        has |= {"clipped": rng.random() < 0.4, "dropout": rng.random() < 0.4}
    x, unheard = _before_the_converter(x, rate, has, untouched, rng)
    x = _after_the_converter(x, rate, span, has, unheard, untouched, rng)

    if codec:
        if has["dc_offset"]:
            unheard.add("dc_offset")  # Opus removes it
        x = coded(np.clip(x, -1, 1), rate, rng)
    x = converted(x, rate, to_rate, rng)[round(_MARGIN_SECONDS * to_rate) :]
    x = x[: int(seconds * to_rate)]
    if rng.random() < 0.9:
        x = np.round(np.clip(x, -1, 32767 / 32768) * 32768) / 32768
    if rng.random() < 0.05 and not has["dropout"]:
        x, unheard = _padded(x, rng), unheard | {f for f in ("clipped", "clicks") if has[f]}

    if rate == 8000 < to_rate:
        has["bandwidth_loss"] = True
    if to_rate == 8000 < rate and has["bandwidth_loss"]:
        unheard.add("bandwidth_loss")  # the cut may lie above what this rate carries
    if has["hiss"] and (has["bandwidth_loss"] and rate > 8000):
        unheard.add("bandwidth_loss")
    if codec and not has["bandwidth_loss"] and rate > 8000 and rng.random() < 0.5:
        unheard.add("bandwidth_loss")  # low bit rates cut the treble themselves
    if seconds < 0.4 and has["hum"]:
        unheard.add("hum")
    unlabelled = unheard | {fault for fault in unsure if not has[fault]}
    labels = [np.nan if fault in unlabelled else has[fault] for fault in HEAD_FAULTS]
    return x.astype(np.float32), to_rate, np.array(labels, np.float32)


def _rate(rng: Rng) -> int:
    return int(rng.choice(list(_RATES), p=list(_RATES.values())))


def _before_the_converter(
    x: Floats, rate: int, has: dict[str, bool], untouched: bool, rng: Rng
) -> tuple[Floats, set[str]]:
    """The analogue faults, and which of them cannot be observed."""
    level, unheard = float(x.std()), set()
    treble = damage.band_level(x, rate, *((5000, 8000) if rate > 8000 else (2800, 4000)))
    # A dark sound is healthy, but losing the treble that it never had changes nothing.
    dark = treble < max(level * gain(-52), gain(-82))
    if dark and (has["bandwidth_loss"] or rng.random() < 0.6):
        unheard.add("bandwidth_loss")
    if has["bandwidth_loss"]:
        x = damage.lose_band(x, rate, rng)
    if has["hum"]:
        uneven = rng.random() < 0.25
        decibels = rng.uniform(-14 if uneven else -20.5, rng.choice([-8, 5, 15]))
        x = x + damage.hum(len(x), rate, uneven, rng) * (level * gain(decibels))
    elif rng.random() < 0.25:  # indoors there is always a trace
        uneven = rng.random() < 0.6
        strength = float(x.std()) * gain(rng.uniform(-40, -19 if uneven else -24))
        x = x + damage.hum(len(x), rate, uneven, rng) * strength
    if has["hiss"]:
        x, audible = damage.add_hiss(x, rate, level, untouched, rng)
        if not audible:
            unheard.add("hiss")
    elif rng.random() < 0.08:  # and every preamplifier has a floor
        x = x + noise(len(x), rng) * (float(x.std()) * gain(rng.uniform(-70, -42)))
    if has["clipped"]:
        x = damage.clip(x, rng.choice([log_uniform(rng, 0.008, 0.5), rng.uniform(0.01, 0.2)]), rng)
    elif rng.random() < 0.06:  # a few peaks at the ceiling are not yet a fault
        x = damage.clip(x, log_uniform(rng, 1e-4, 2e-3), rng)
    return x, unheard


def _after_the_converter(
    x: Floats, rate: int, span: range, has: dict[str, bool], unheard: set[str], cut: bool, rng: Rng
) -> Floats:
    if has["dc_offset"]:
        offset = float(rng.choice([-1, 1]) * log_uniform(rng, 0.015, 0.35))
        x = x * min(1, (1 - abs(offset)) / float(np.abs(x).max())) + offset
    else:
        x = x * min(1, 1 / float(np.abs(x).max()))
        if rng.random() < 0.15:
            x = x + float(rng.choice([-1, 1]) * log_uniform(rng, 1e-4, 0.007))
    if has["dropout"]:
        x, audible = damage.drop(x, rate, span, cut, rng)
        if not audible:
            unheard.add("dropout")
    if has["clicks"]:
        x = damage.add_clicks(x, rate, span, rng)
        x = x * min(1, 1 / float(np.abs(x).max()))
    return x


def _padded(x: Floats, rng: Rng) -> Floats:
    """A recording that begins or ends within the second."""
    x, length = x.copy(), int(rng.uniform(0.01, 0.7) * len(x))
    x[slice(length) if rng.random() < 0.4 else slice(len(x) - length, None)] = 0
    return x
