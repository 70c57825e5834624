"""SegBanana as a MONAI Label app. `launch` can be imported without the `server` extra."""
