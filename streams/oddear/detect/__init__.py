"""Bank, LOF, clusters and calibration: arrays in, scores out."""
