"""Where a model and its peer run, and what times them: CPU time, or on a GPU the clock."""

import time

from oddear.runtime import has_gpu

DEVICE, CLOCK = ("cuda", time.perf_counter) if has_gpu() else ("cpu", time.process_time)
