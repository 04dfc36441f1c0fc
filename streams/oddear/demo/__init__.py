"""A simulated fleet of pet bowls, and a worker to judge it."""
