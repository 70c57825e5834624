"""One scan and its guidance: run, refine and outputs."""
