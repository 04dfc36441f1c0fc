"""What the commands that run until they are stopped have in common."""

import logging
import signal
import threading


def stop_on_signal() -> threading.Event:
    """The first Ctrl-C or SIGTERM sets the event, so that work can finish; a second interrupts."""
    stop = threading.Event()

    def handle(*_: object) -> None:
        if stop.is_set():
            raise KeyboardInterrupt
        # From a thread, since the code that was interrupted may hold the event's lock.
        threading.Thread(target=stop.set).start()

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
    return stop


def show_notices() -> None:
    """On standard error; oddear's own only, since HTTP clients log whole URLs."""
    log = logging.getLogger("oddear")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
