"""Fetch the Decathlon's hippocampus task through MONAI, and set out a few cases as supports and queries."""

import argparse
import json
import shutil
import sys
import tempfile
from pathlib import Path

TASK = "Task04_Hippocampus"
SUPPORTS, QUERIES = 5, 3


def download(folder: Path) -> Path:
    from monai.apps import DecathlonDataset, download_and_extract

    archive = folder / f"{TASK}.tar"
    download_and_extract(DecathlonDataset.resource[TASK], archive, folder, DecathlonDataset.md5[TASK], "md5")
    return folder / TASK


def set_out(task: Path, output: Path) -> None:
    """Supports from the start of the sorted cases and queries from the end, so that they are far apart."""
    description = json.loads((task / "dataset.json").read_text(encoding="utf-8"))
    names = sorted(Path(case["image"]).name for case in description["training"])
    kept = {
        key: description[key] for key in ("name", "reference", "licence", "modality", "labels") if key in description
    }
    for part, chosen in {"supports": names[:SUPPORTS], "queries": names[-QUERIES:]}.items():
        for kind in ("images", "labels"):
            (output / part / kind).mkdir(parents=True)
            for name in chosen:
                shutil.copyfile(task / f"{kind}Tr" / name, output / part / kind / name)
        (output / part / "dataset.json").write_text(json.dumps(kept, indent=2), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-o", "--output", type=Path, default=Path(__file__).parent / "hippocampus", metavar="DIR")
    output: Path = parser.parse_args().output
    if output.exists():
        sys.exit(f"{output} exists. Remove it, or choose another folder with -o.")
    with tempfile.TemporaryDirectory() as folder:
        try:
            task = download(Path(folder))
        except ImportError:
            sys.exit("MONAI is not installed: pip install monai")
        except (OSError, RuntimeError, ValueError) as error:
            sys.exit(f"{TASK} could not be fetched: {error}\nGet it from http://medicaldecathlon.com/ instead.")
        set_out(task, output)
    query = min((output / "queries" / "images").iterdir())
    print(f"Try: segbanana segment {query} --supports {output / 'supports'} -o result.nii.gz")


if __name__ == "__main__":
    main()
