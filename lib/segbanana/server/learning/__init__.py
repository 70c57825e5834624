"""The study's own model: when it is trained, whether it is kept, and where."""
