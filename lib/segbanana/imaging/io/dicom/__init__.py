"""DICOM images and segmentations. pydicom and highdicom are slow to import, so functions import them when called."""
