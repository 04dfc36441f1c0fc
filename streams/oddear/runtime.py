"""Opens ONNX models the one way that oddear runs them."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

import onnxruntime

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"

# One pool of buffers serves every session; each would otherwise keep its own largest batch's.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    onnxruntime.OrtArenaCfg(0, -1, -1, -1),
)


def open_session(model: Path | bytes, *, gpu: bool = False) -> onnxruntime.InferenceSession:
    """One thread that never spins: callers use more cores by running batches side by side."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_env_allocators", "1")
    options.log_severity_level = 4
    if not (gpu and has_gpu()):
        return onnxruntime.InferenceSession(model, options, [_CPU])
    with redirect_stdout(sys.stderr):  # It prints its troubles, and standard output is for events.
        onnxruntime.preload_dlls()  # Finds the CUDA libraries that pip installed.
        # TF32, the default, keeps too few bits to give the same embeddings.
        session = onnxruntime.InferenceSession(model, options, [(_CUDA, {"use_tf32": 0}), _CPU])
        if _CUDA not in session.get_providers():
            print("CUDA did not start, so this model runs on the CPU, slower than without it.")
    return session


def has_gpu() -> bool:
    return _CUDA in onnxruntime.get_available_providers()
