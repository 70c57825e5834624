"""The 3D Slicer extension. Slicer loads the folder SegBanana beside this file."""
