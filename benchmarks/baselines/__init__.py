"""What SegBanana is compared with. Each module has a `segment` that returns a Segmentation."""
