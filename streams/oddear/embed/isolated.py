"""Runs a conversion in a process of its own, so that torch and its memory leave with it."""

import json
import signal
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from oddear.errors import ModelUnavailableError, OddearError


def require(extra: str, *packages: str) -> None:
    """Refuses, without importing anything, unless the packages of this extra are installed."""
    if missing := [package for package in packages if find_spec(package) is None]:
        raise ModelUnavailableError(
            f"preparing this model needs {' and '.join(missing)}: "
            f"pip install '.[{extra}]' in oddear's source folder"
        )


def run_isolated(function: str, *arguments: object) -> Any:
    """Calls `module:function`. Arguments and result travel as JSON, paths as text."""
    command = [sys.executable, "-P", "-m", __name__, function, json.dumps(arguments, default=str)]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, check=False)
    if done.returncode:
        cause = "it was killed, perhaps for want of memory" if done.returncode < 0 else "see above"
        raise ModelUnavailableError(f"preparing the model failed: {cause}")
    reply = json.loads(done.stdout.splitlines()[-1])
    if "error" in reply:
        raise (ModelUnavailableError if reply["unavailable"] else OddearError)(reply["error"])
    return reply["result"]


def _answer(function: str, arguments: str) -> dict[str, Any]:
    module, name = function.split(":")
    try:
        return {"result": getattr(import_module(module), name)(*json.loads(arguments))}
    except (OddearError, OSError) as error:
        return {"error": str(error), "unavailable": type(error) is not OddearError}


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Ctrl-C reaches this process too: end quietly.
    print("\n" + json.dumps(_answer(*sys.argv[1:])))
