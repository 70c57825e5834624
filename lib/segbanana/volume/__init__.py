"""From slices to a volume: the Engine protocol, ROIs, sweeps, neighbour consistency and reassembly."""
