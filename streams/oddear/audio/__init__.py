"""Decoding, resampling, and cutting chunks into seconds and windows."""
