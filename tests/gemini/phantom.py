"""A small CT: a bright ball and a dark rod in a textured body."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from segbanana import Settings
from segbanana.imaging.segmentation import dice

QUICK = {"backoff_s": 0.0, "calls_per_minute": 100_000}


def hosted(engine="gemini", gemini=None, **more):
    return Settings(engine=engine, device="cpu", gemini=QUICK | (gemini or {}), **more)


def phantom(slices=5, seed=0):
    """The scan, and each label's mask as [k, j, i]. The ball misses the first and the last slice."""
    k, j, i = np.indices((slices, 96, 96))
    along = (k - (slices - 1) / 2) / max(slices / 2 - 0.5, 1)
    body = np.hypot((j - 48) / 40, (i - 48) / 45) < 1
    ball = (np.hypot(j - 40 - 2 * along, i - 36 - seed) < 14 - 4 * along**2) & (np.abs(along) < 0.9)
    rod = np.hypot(j - 56, i - 64) < 9
    texture = ndimage.gaussian_filter(np.random.default_rng(seed).normal(0, 40, k.shape), (0, 1.5, 1.5))
    image = sitk.GetImageFromArray((np.select([ball, rod, body], [190, -100, 20], -1000) + texture).astype(np.int16))
    image.SetSpacing((1.5, 1.5, 5))
    return image, {"ball": ball, "rod": rod}


def labelmap(mask, like):
    image = sitk.GetImageFromArray(mask.astype(np.uint8))
    image.CopyInformation(like)
    return image


def found(result, label="ball"):
    return sitk.GetArrayFromImage(result.labelmap) == result.report["labels"][label]


def score(result, truth, label="ball"):
    return dice(found(result, label), truth[label])


def statuses(report, label="ball"):
    return [entry["labels"][label]["status"] for entry in report["slices"]]
