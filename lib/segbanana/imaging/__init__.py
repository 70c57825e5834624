"""Grids, volumes, labels and masks; readers and writers; slicing and windowing."""
