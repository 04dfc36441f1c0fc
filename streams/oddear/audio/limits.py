"""The range of audio that oddear accepts, in files and in chunks."""

from oddear.errors import BadAudioError

MIN_RATE = 4_000
MAX_RATE = 384_000
MAX_CHANNELS = 8
MAX_FILE_SECONDS = 1_800
MAX_FILE_SAMPLES = MAX_FILE_SECONDS * 48_000 * 2
MAX_NAME_BYTES = 512


def check_layout(rate: int, channels: int) -> None:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise BadAudioError(f"its rate is {rate} Hz, and must be {MIN_RATE} to {MAX_RATE}")
    if not 1 <= channels <= MAX_CHANNELS:
        raise BadAudioError(f"it has {channels} channels, and must have 1 to {MAX_CHANNELS}")


def most_file_frames(rate: int, channels: int) -> int:
    """The most that a worker decodes from a file in one record."""
    return min(MAX_FILE_SECONDS * rate, MAX_FILE_SAMPLES // channels)
