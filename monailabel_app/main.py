"""What MONAI Label loads: it takes the class in this module that derives directly from `MONAILabelApp`."""

from segbanana.server.app import SegBananaApp

__all__ = ["SegBananaApp"]
