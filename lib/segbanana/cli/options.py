"""Options that commands share, and the parsing of their values."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal

import typer

from segbanana.errors import InputError
from segbanana.imaging.labels import name_key

Config = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A TOML file of settings, or a preset: fast or paper.")
]
Trajectories = Annotated[
    bool, typer.Option("--trajectories", help="Also export every candidate and edit, as JSON Lines and images.")
]
Channel = Annotated[int | None, typer.Option(metavar="N", min=0, help="One channel of several, from 0.")]
Device = Annotated[Literal["auto", "cpu", "cuda", "mps"] | None, typer.Option(help="Where the models run.")]
Minutes = Annotated[float | None, typer.Option(metavar="N", help="How long to train. Default: 10.")]
Steps = Annotated[int | None, typer.Option(metavar="N", help="Train for so many steps instead. Such a run repeats.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Of the random numbers in training.")]
Model = Annotated[Path | None, typer.Option("--model", metavar="MODEL", help="A folder that `segbanana train` wrote.")]
Names = Annotated[
    str | None,
    typer.Option(
        "--names", metavar="NAMES", help="Of a labelmap's values: 1=liver,2=spleen, or liver,spleen, or a dataset.json."
    ),
]
PlaneName = Literal["auto", "axial", "coronal", "sagittal"]
Skills = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A bank of wordings. Default: skills.json in the supports' folder.")
]
Supports = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder of labelled cases: images/, labels/ and dataset.json.")
]

Voxel = tuple[int, ...]
_RANGE = re.compile(r"\s*(\d{1,6})\s*(?:[-–]\s*(\d{1,6})\s*)?")


def parse_slices(text: str) -> tuple[int, int]:
    """FIRST-LAST, both included, or one index."""
    if found := _parse_range(text):
        return found
    raise InputError(f"--slices {text}: expected FIRST-LAST, counted from 0 with the lower first, such as 10-24.")


def parse_names(text: str | None) -> dict[int, str] | None:
    """VALUE=NAME pairs, or names in order from 1, or the path of a dataset.json."""
    if text is None:
        return None
    if text.lower().endswith(".json"):
        from segbanana.datasets.dataset_json import read_dataset_json

        return dict(read_dataset_json(Path(text)).names)
    pairs = [re.fullmatch(r"\s*(\d{1,9})\s*[=:](.*)", part) for part in re.split(r",(?=\s*\d+\s*[=:])", text)]
    listed = [(int(x[1]), x[2]) for x in pairs if x] if all(pairs) else list(enumerate(text.split(","), 1))
    names = {value: name.strip() for value, name in listed}
    is_mixed = not all(pairs) and "=" in text
    if is_mixed or 0 in names or len({name_key(name) for name in names.values()} - {""}) < len(listed):
        raise InputError(f"--names {text}: expected a name for each value from 1, once, such as 1=liver,2=spleen.")
    return names


def parse_frame(text: str) -> int | Literal["all"]:
    if text.strip().lower() == "all":
        return "all"
    if len(numbers := _parse_numbers(text)) == 1:
        return numbers[0]
    raise InputError(f"--frame {text}: expected a frame's number, counted from 0, or all.")


def parse_absent(texts: Iterable[str]) -> dict[str, list[int]]:
    """NAME:FIRST-LAST values, as each name's slices. A name may hold colons."""
    absent: dict[str, set[int]] = {}
    for text in texts:
        name, _, indices = text.rpartition(":")
        found = _parse_range(indices)
        if not name.strip() or not found:
            raise InputError(f"--absent {text}: expected NAME:FIRST-LAST with the lower first, such as liver:0-12.")
        absent.setdefault(name.strip(), set()).update(range(found[0], found[1] + 1))
    return {name: sorted(indices) for name, indices in absent.items()}


def parse_click(text: str) -> tuple[str, tuple[int, ...], bool]:
    """NAME:+I,J,K or NAME:-I,J,K, as the name, the voxel and whether it is positive."""
    name, sign, voxel = _parse_mark(text)
    if not (name and sign) or len(voxel) not in (2, 3):
        raise InputError(f"--click {text}: expected NAME:+I,J,K inside the structure, or NAME:-I,J,K outside it.")
    return name, voxel, sign == "+"


def parse_box(text: str) -> tuple[str, Voxel, Voxel] | tuple[str, Voxel, Voxel, bool]:
    """NAME:I,J,K,I,J,K, as the name and two opposite corners; and False after them, if it has a minus."""
    name, sign, numbers = _parse_mark(text)
    if not name or len(numbers) not in (4, 6):
        raise InputError(f"--box {text}: expected NAME:I,J,K,I,J,K, two opposite corners (I,J,I,J in 2D).")
    box = name, numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    return (*box, False) if sign == "-" else box


def parse_line(text: str, flag: str) -> tuple[str, list[Voxel], bool]:
    """NAME:+I,J,K,I,J,K..., as the name, the points and whether it is positive."""
    name, sign, numbers = _parse_mark(text)
    if not (name and sign and numbers) or len(numbers) % 3:
        raise InputError(
            f"{flag} {text}: expected NAME:+I,J,K,I,J,K... to add to the label, or NAME:-I,J,K,I,J,K... to take away. "
            "In a 2D image, K is 0."
        )
    return name, [numbers[start : start + 3] for start in range(0, len(numbers), 3)], sign == "+"


def _parse_mark(text: str) -> tuple[str, str, tuple[int, ...]]:
    """The name, which may hold colons; the sign, if any; and the numbers."""
    name, _, rest = (part.strip() for part in text.rpartition(":"))
    sign = rest[:1] if rest[:1] in "+-" else ""
    return name, sign, _parse_numbers(rest.removeprefix(sign))


def _parse_numbers(text: str) -> tuple[int, ...]:
    parts = text.split(",")
    return tuple(map(int, parts)) if all(re.fullmatch(r"\s*\d{1,6}\s*", part) for part in parts) else ()


def _parse_range(text: str) -> tuple[int, int] | None:
    if not (match := _RANGE.fullmatch(text)):
        return None
    first, last = int(match[1]), int(match[2] or match[1])
    return (first, last) if first <= last else None
