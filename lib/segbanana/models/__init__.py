"""Frozen DINO and SAM 2.1: loading, device and features."""
