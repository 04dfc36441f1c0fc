"""The trials of the deciding benchmark, which the tests also run."""

from collections.abc import Sequence

import numpy as np
import scipy.signal

from benchmarks.deciding_rig import RATE, Group, Heard, Studio, gained, loudest, mixed, scan
from oddear.arrays import Floats
from oddear.demo.sounds import Bowl, eating
from oddear.pipeline.events import Event
from oddear.pipeline.messages import Freeze

Events = list[Event]


def shuffled[Item](items: Sequence[Item], seed: int) -> list[Item]:
    return [items[at] for at in np.random.default_rng(seed).permutation(len(items))]


def flagged(events: Events) -> float:
    return float(np.mean([event.anomalous for event in events]))


def scored(events: Events) -> Events:
    return [event for event in events if event.score is not None]


def clean_stream(studio: Studio, scenes: list[str], rate: float, seed: int) -> tuple[Events, Group]:
    """Each scene is a device, and their clips arrive shuffled."""
    clips = [(clip, scene) for scene in scenes for clip in studio.scene(scene)]
    group = Group(false_alarm_rate=rate)
    return [e for clip, scene in shuffled(clips, seed) for e in group.play([clip], scene)], group


def mixed_lengths(studio: Studio, seed: int) -> list[Heard]:
    """Each minute of the gearbox as clips of 2, 2, 2, 2, 2, 5, 5, 10 and 30 s, in some order."""
    clips = []
    for at, minute in enumerate(studio.recordings("gear")):
        lengths = shuffled([2, 2, 2, 2, 2, 5, 5, 10, 30], seed * 100 + at)
        clips += np.split(minute, np.cumsum(lengths[:-1]) * RATE)
    return shuffled(studio.hear_all(clips), seed)


def gearbox(studio: Studio, gain_db: float = 0, seed: int = 0) -> tuple[list[Heard], list[Heard]]:
    """The sound gearbox and the faulty one, each clip's gain varying this much either way."""
    if not gain_db:
        return studio.scene("gear"), studio.scene("gear/faulty")
    rng = np.random.default_rng(seed)
    sound, faulty = (
        studio.hear_all(gained(cut, rng.uniform(-gain_db, gain_db)) for cut in studio.cuts(name))
        for name in ("gear", "gear/faulty")
    )
    return sound, faulty


def lasting_fault(sound: list[Heard], faulty: list[Heard], spoiled: int = 0) -> Events:
    """The fault's events, after a warm-up that holds this many of its clips."""
    group, first = Group(), list(sound)
    for at in range(spoiled):
        first.insert(5 + 9 * at, faulty[11 * at])
    group.play(first)
    return group.play(faulty)


def drift(cuts: list[Floats], decibels: float, *, treble: bool) -> list[Floats]:
    """A steady rise in level, or only in what lies above about 2 kHz."""
    rises = np.linspace(0, decibels, len(cuts))
    highs = [
        scipy.signal.lfilter(*scipy.signal.butter(1, 2000, "high", fs=RATE), x) if treble else x
        for x in cuts
    ]
    return [x - high + gained(high, rise) for x, high, rise in zip(cuts, highs, rises, strict=True)]


def newcomer(studio: Studio, room: str, seed: int) -> Events:
    """The events of a device in another room, which joins a settled gearbox and takes turns."""
    group, gear, events = Group(), shuffled(studio.scene("gear"), seed), []
    group.play(gear[:90])
    for old, new in zip(gear[90:], shuffled(studio.scene(room), seed), strict=False):
        group.play([old])
        events += group.play([new], "new")
    return events


def intrusions(
    studio: Studio, cuts: list[Floats], sounds: list[Floats], decibels: float = 0
) -> list[Heard]:
    """1.5 s of each sound, somewhere in each cut."""
    starts = np.random.default_rng(0).uniform(0, 3.5, len(cuts))
    mixes = zip(cuts, sounds, starts, strict=False)
    return studio.hear_all(
        mixed(cut, loudest(sound, 1.5), at, decibels) for cut, sound, at in mixes
    )


def feedback(studio: Studio, harmless: Floats, labels: int, seed: int) -> tuple[Events, Events]:
    """A sound recurs over the gearbox, and its first few flagged clips are labelled `rare`.

    Returns its later events, and those of speech, which should still be flagged.
    """
    cuts = shuffled(studio.cuts("gear"), seed)
    quiet = shuffled(studio.scene("gear"), seed)
    recurring = intrusions(studio, cuts[-16:], [harmless] * 16)
    speech = intrusions(studio, cuts[-32:-16], shuffled(studio.recordings("speech"), seed))
    group, later, others = Group(), [], []
    group.play(quiet[:96])
    for turn, (clip, other) in enumerate(zip(recurring, speech, strict=True)):
        [event] = group.play([clip])
        if event.anomalous and labels:
            group.label(event, clip, "rare")
            labels -= 1
            later = []
        else:
            later.append(event)
        between = quiet[96 + 4 * turn :][:4]
        others.append(group.play([*between[:2], other, *between[2:]])[2])
    return later, others[3:]


def seconds_to_alert(studio: Studio, fault: Floats, minutes: int = 10) -> tuple[float | None, int]:
    """The gearbox streams live, and then this does. Also counts the alerts raised before it."""
    group, sound = Group(), studio.recordings("gear")
    group.play(studio.stream("gear")[:minutes])
    before = len(group.fired)
    false_alerts = sum(alert.kind == "anomaly" for alert, _ in group.fired)
    lead_in = sound[minutes][: 13 * RATE]
    group.play([studio.hear(np.concatenate([lead_in, fault[: 15 * RATE]]), live=True)])
    times = [at - 13 for alert, at in group.fired[before:] if alert.kind == "anomaly"]
    return min(times, default=None), false_alerts


def meals(studio: Studio, clips: int, seed: int, pace: float = 1) -> list[Heard]:
    """Synthesised eating; the seed chooses the pet."""
    bowl, rng = (
        Bowl.draw(np.random.default_rng(seed)),
        np.random.default_rng([seed, int(pace * 10)]),
    )
    return studio.hear_all(eating(bowl, rng, pace=pace) for _ in range(clips))


def changed_pace(studio: Studio, pets: int, seed: int, clips: int = 120) -> dict[float, Events]:
    """Pets of one group eat as usual, and now and then one chews at half or twice its pace."""
    group, events = Group(), {}
    usual = {f"bowl-{pet}": meals(studio, clips // pets, seed + pet) for pet in range(pets)}
    for turn in zip(*usual.values(), strict=True):
        for device, clip in zip(usual, turn, strict=True):
            group.play([clip], device)
    group.tell(Freeze(True))
    for pace in 0.5, 2:
        odd = [
            (pet, clip)
            for pet in range(pets)
            for clip in meals(studio, 12 // pets, seed + pet, pace)
        ]
        # Two usual clips after each, so that none is flagged merely for following another.
        events[pace] = [
            group.play([clip, *usual[f"bowl-{pet}"][:2]], f"bowl-{pet}")[0] for pet, clip in odd
        ]
    return events


def spoiled_scan(studio: Studio, scene: str, seed: int) -> tuple[list[bool], list[bool]]:
    """Whether a scan flags the tenth of a scene that speech intrudes on, and the rest."""
    cuts, clips = shuffled(studio.cuts(scene), seed), shuffled(studio.scene(scene), seed)
    tenth = len(clips) // 10
    spoiled = intrusions(studio, cuts[:tenth], shuffled(studio.recordings("speech"), seed))
    odd = [verdict.odd for verdict in scan(spoiled + clips[tenth:])]
    return odd[:tenth], odd[tenth:]
