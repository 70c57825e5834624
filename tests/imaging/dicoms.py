"""Made-up DICOM series, of a made-up patient whose name and id must never be shown."""

import numpy as np
import pydicom
from pydicom.uid import CTImageStorage, EnhancedMRImageStorage, ExplicitVRLittleEndian, generate_uid

from imaging.scans import make_grid, make_volume
from segbanana.imaging.io.dicom.pixels import save

GRID = make_grid()
VOXELS = make_volume().voxels
PATIENT, PATIENT_ID = "Testpatient^Zoë", "MRN0048213"
STUDY, FRAME_OF_REFERENCE = "1.2.826.0.1.99.1", "1.2.826.0.1.99.2"


def decimals(numbers):
    return [f"{number:.7f}" for number in np.ravel(numbers)]


def image(pixels, grid=GRID, k=0, series=4, **attributes):
    """`pixels` is [i, j] or [i, j, frame] in Hounsfield units. `k` need not be whole. None removes an attribute."""
    dataset = pydicom.Dataset()
    defaults = {
        "SpecificCharacterSet": "ISO_IR 100",
        "SOPClassUID": CTImageStorage,
        "SOPInstanceUID": generate_uid(),
        "StudyInstanceUID": STUDY,
        "FrameOfReferenceUID": FRAME_OF_REFERENCE,
        "SeriesInstanceUID": f"{STUDY}.{series}",
        "SeriesNumber": series,
        "Modality": "CT",
        "PatientName": PATIENT,
        "PatientID": PATIENT_ID,
        "ImagePositionPatient": decimals(grid.to_lps((0, 0, k))),
        "ImageOrientationPatient": decimals(grid.directions[:, :2].T),
        "PixelSpacing": decimals(grid.spacing[1::-1]),
        "Columns": pixels.shape[0],
        "Rows": pixels.shape[1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
        "RescaleSlope": 1,
        "RescaleIntercept": -1024,
    }
    for keyword, value in (defaults | attributes).items():
        if value is not None:
            setattr(dataset, keyword, value)
    dataset.add_new("PixelData", "OW", (pixels + 1024).astype("<u2").tobytes(order="F"))
    return dataset


def write(dataset, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    save(dataset, path, ExplicitVRLittleEndian)
    return path


def write_series(folder, voxels=VOXELS, grid=GRID, places=None, series=4, prefix="", **attributes):
    """File names and instance numbers run against position."""
    for k, place in enumerate(range(voxels.shape[2]) if places is None else places):
        dataset = image(voxels[:, :, k], grid, place, series, InstanceNumber=90 - k, **attributes)
        write(dataset, folder / f"{prefix}{series}-{90 - k}")
    return folder


def write_cine(folder, frames, series_of=lambda k: 4):
    """The trigger time orders the frames, against file names and instance numbers."""
    for time, voxels in enumerate(frames):
        for k in range(voxels.shape[2]):
            dataset = image(voxels[:, :, k], GRID, k, series_of(k), TriggerTime=40 * time, InstanceNumber=50 - time)
            write(dataset, folder / f"{series_of(k)}" / f"{k}-{50 - time}.dcm")
    return folder


def write_enhanced(path, frames, order=None):
    """One file, with its frames shuffled unless `order` lists them as (time, k)."""

    def group(**attributes):
        item = pydicom.Dataset()
        item.update(attributes)
        return [item]

    if order is None:
        order = np.random.default_rng(0).permutation([(t, k) for t in range(len(frames)) for k in range(GRID.shape[2])])
    dataset = image(
        np.stack([frames[t][:, :, k] for t, k in order], axis=-1),
        SOPClassUID=EnhancedMRImageStorage,
        NumberOfFrames=len(order),
        **dict.fromkeys(("ImagePositionPatient", "ImageOrientationPatient", "PixelSpacing", "RescaleIntercept")),
    )
    dataset.SharedFunctionalGroupsSequence = group(
        PlaneOrientationSequence=group(ImageOrientationPatient=decimals(GRID.directions[:, :2].T)),
        PixelMeasuresSequence=group(PixelSpacing=decimals(GRID.spacing[1::-1])),
        PixelValueTransformationSequence=group(RescaleSlope=1, RescaleIntercept=-1024),
    )
    dataset.PerFrameFunctionalGroupsSequence = [
        group(
            PlanePositionSequence=group(ImagePositionPatient=decimals(GRID.to_lps((0, 0, k)))),
            FrameContentSequence=group(TemporalPositionIndex=int(t) + 1),
        )[0]
        for t, k in order
    ]
    return write(dataset, path)


def tilted(grid=GRID):
    matrix = grid.ijk_to_lps.copy()
    matrix[:3, 2] += matrix[:3, 1]
    return type(grid)(grid.shape, matrix)
