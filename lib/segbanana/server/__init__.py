"""SegBanana as a MONAI Label app. Only `launch` can be imported without the `server` extra."""
