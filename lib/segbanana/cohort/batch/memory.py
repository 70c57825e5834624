"""Give back what one case left in a worker's memory, so that the next starts as the first did."""

import gc
import sys

from segbanana.settings import Settings


def free_memory(settings: Settings) -> None:
    # Features are kept for `refine`, but a batch never returns to a scan. The supports' come back from the disk cache.
    features = sys.modules.get("segbanana.models.features")  # importing it would load torch for a skipped case
    if features and settings.cache_gb:
        features.forget_features()
    gc.collect()  # a session's arrays lie in cycles, and the collector counts objects, not bytes
