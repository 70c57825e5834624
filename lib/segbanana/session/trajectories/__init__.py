"""A run's trajectories as a data set. docs/trajectories.md describes the format."""
