"""The network that `segbanana train` fits: its plan, its folder on disk, and its predictions."""
