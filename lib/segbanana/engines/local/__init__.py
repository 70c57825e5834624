"""The offline engine: frozen DINO and SAM 2.1, a kernel regression on their features, and registration."""
