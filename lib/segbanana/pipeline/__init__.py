"""One volume from guidance to labelmap: locate, sweep, consistency, reassembly."""
