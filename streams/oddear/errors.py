"""The errors that users are meant to read."""


class OddearError(Exception):
    """A failure whose message names the cause; commands print it without a traceback."""


class BadAudioError(OddearError):
    """A file or record that cannot be used as audio. It costs only itself."""


class ModelUnavailableError(OddearError):
    """A model could not be fetched or converted on this machine."""
