"""The MONAI Label app. `main.py` is what MONAI Label loads."""
