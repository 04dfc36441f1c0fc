"""The Python API. Keyword settings have the names of the flags, such as `embedder="texture"`."""
