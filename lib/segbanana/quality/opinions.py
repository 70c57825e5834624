"""What a model's opinion of its own or another's mask is worth as quality."""

UNJUDGED_QUALITY = 0.65
"""The most that agreement alone can earn where a model was to judge. It leaves the slice among those to check."""


def judged_quality(stated: float, measured: float) -> float:
    """Candidates that disagree lower the estimate that a vision model gave. Agreement never raises it."""
    return min(stated, (stated + measured) / 2)


def unjudged_quality(measured: float) -> float:
    return UNJUDGED_QUALITY * measured
