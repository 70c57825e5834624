"""nnU-Net's 2D configuration, with its own plan, augmentation and loss. Its schedule is squeezed into a given time."""

import json
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from nnunetv2.run.run_training import get_trainer_from_args
from numpy.typing import NDArray

from segbanana.datasets.case import SupportCase
from segbanana.datasets.support_set import SupportSet
from segbanana.imaging.segmentation import Mask, Segmentation
from segbanana.imaging.slicing import Slicing
from segbanana.imaging.volume import Volume
from segbanana.session.scene import choose_plane

DATASET, NAME = 1, "Dataset001_supports"


def train(supports: SupportSet, minutes: float, device: str, folder: Path) -> Callable[[SupportCase], Segmentation]:
    """It is given the same slices as the agent. Planning and preprocessing do not count towards the time."""
    os.environ |= {f"nnUNet_{part}": str(folder / part) for part in ("raw", "preprocessed", "results")}
    plane, raw = choose_plane("auto", supports.cases[0].volume, None, supports.cases), folder / "raw" / NAME

    def write(path: Path, voxels: NDArray, volume: Volume) -> str:
        slicing = Slicing.of(volume.grid, plane)
        image = sitk.GetImageFromArray(slicing.to_stack(voxels))
        image.SetSpacing(slicing.spacing[::-1])
        path.parent.mkdir(parents=True, exist_ok=True)
        sitk.WriteImage(image, path)
        return str(path)

    for n, case in enumerate(supports.cases):
        masks = case.segmentation.masks
        classes = np.max([value * masks[label.name].full() for value, label in enumerate(supports.labels, 1)], axis=0)
        write(raw / "imagesTr" / f"case{n}_0000.nii.gz", case.volume.voxels, case.volume)
        write(raw / "labelsTr" / f"case{n}.nii.gz", classes.astype("uint8"), case.volume)
    described = {
        "channel_names": {"0": supports.cases[0].modality},
        "labels": {"background": 0} | {label.name: value for value, label in enumerate(supports.labels, 1)},
        "numTraining": len(supports.cases),
        "file_ending": ".nii.gz",
    }
    (raw / "dataset.json").write_text(json.dumps(described), encoding="utf-8")
    predictor = _trained(minutes, torch.device(device))

    def segment(case: SupportCase) -> Segmentation:
        image, properties = SimpleITKIO().read_images([write(folder / "query.nii.gz", case.volume.voxels, case.volume)])
        classes = Slicing.of(case.volume.grid, plane).to_file(predictor.predict_single_npy_array(image, properties))
        masks = {label.name: Mask.crop(classes == value) for value, label in enumerate(supports.labels, 1)}
        return Segmentation(case.volume.grid, supports.labels, masks)

    return segment


def _trained(minutes: float, device: torch.device) -> nnUNetPredictor:
    planning.extract_fingerprints([DATASET], num_processes=1, verbose=False)
    planning.plan_experiments([DATASET])
    planning.preprocess([DATASET], configurations=["2d"], num_processes=[1])
    os.environ |= {"nnUNet_n_proc_DA": "0"}  # augmentation in this process, so that it keeps to the same cores
    trainer = get_trainer_from_args(NAME, "2d", "all", device=device)
    trainer.on_train_start()
    trainer.network.train()
    started, steps = time.monotonic(), 0
    while (done := (time.monotonic() - started) / 60 / minutes) < 1:
        trainer.lr_scheduler.step(done * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    print(f"nnU-Net took {steps} steps, of {trainer.batch_size} slices each.", flush=True)
    trainer.set_deep_supervision_enabled(False)
    predictor = nnUNetPredictor(perform_everything_on_device=False, device=device, allow_tqdm=False)
    predictor.manual_initialization(
        trainer.network,
        trainer.plans_manager,
        trainer.configuration_manager,
        [trainer.network.state_dict()],
        trainer.dataset_json,
        type(trainer).__name__,
        trainer.inference_allowed_mirroring_axes,
    )
    return predictor
