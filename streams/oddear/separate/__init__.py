"""Splitting audio into a target sound and the residual."""
