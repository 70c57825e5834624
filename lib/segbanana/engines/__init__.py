"""The engines: each is a choice of tools for the one loop."""
