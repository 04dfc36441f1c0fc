"""Opens ONNX models the one way that oddear runs them."""

from pathlib import Path

import onnxruntime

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
    # TF32, the default, keeps too few bits to give the same embeddings.
    providers = [("CUDAExecutionProvider", {"use_tf32": 0})] if gpu and has_gpu() else []
    return onnxruntime.InferenceSession(model, options, [*providers, "CPUExecutionProvider"])


def has_gpu() -> bool:
    return "CUDAExecutionProvider" in onnxruntime.get_available_providers()
