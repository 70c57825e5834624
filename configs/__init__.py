"""Default settings and presets, installed as `segbanana.configs`."""
