"""Opinions on where an ROI's labels lie, each from another kind of evidence. To add one, list it here."""

from segbanana.engines.local.generators import detail, fitted, interpolation, memory, regression, warping
from segbanana.engines.local.generators.protocol import Generator

GENERATORS: tuple[type[Generator], ...] = (
    regression.Regression,
    detail.Detail,
    fitted.Fitted,
    interpolation.Interpolation,
    memory.Memory,
    warping.Registration,
)
"""They are asked in this order, and each sees the votes of those before it."""
