"""A run's trajectories as a data set. docs/reference/trajectories.md describes the format."""
