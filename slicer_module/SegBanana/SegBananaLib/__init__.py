"""The parts of the Slicer module. They need only what Slicer 5.8 brings: Python 3.9, NumPy and requests."""
