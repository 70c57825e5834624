"""The options that `segment`, `batch` and `check` share."""

from typing import Annotated, Literal

from typer import Option

from segbanana.cli.options import PlaneName

Absent = Annotated[
    list[str] | None, Option(metavar="NAME:FIRST-LAST", help="Slices that do not hold a label. Repeats.")
]
Clicks = Annotated[
    list[str] | None, Option(metavar="NAME:+I,J,K", help="A voxel in a structure (+) or outside it (-). Repeats.")
]
Boxes = Annotated[
    list[str] | None,
    Option(metavar="NAME:I,J,K,I,J,K", help="Two corners of a box around a structure. A minus erases. Repeats."),
]
Labels = Annotated[list[str] | None, Option(metavar="NAME", help="A label to segment. Repeats. Default: all of them.")]
Target = Annotated[
    str | None, Option(metavar="TEXT", help='What to segment, in your words: "both kidneys but not the liver".')
]
Slices = Annotated[
    str | None, Option(metavar="FIRST-LAST", help="Only these slices, counted from 0 in the file's order.")
]
Plane = Annotated[PlaneName, Option(help="The plane to slice the scan in.")]
Series = Annotated[
    str | None, Option(metavar="NUMBER", help="One DICOM series of several: its number, UID or description.")
]
Frame = Annotated[str | None, Option(metavar="N|all", help="One frame of a 4D scan, from 0, or all of them.")]
Engine = Annotated[
    Literal["local", "gemini", "hybrid"] | None,
    Option(help="local, the default, sends nothing. gemini and hybrid send slices to Google, and work from words."),
]
MaxCost = Annotated[
    float | None, Option(metavar="USD", min=0, help="The most that gemini or hybrid may spend in all. Default: 5.")
]
Overwrite = Annotated[
    bool, Option("--overwrite", help="Replace outputs that SegBanana did not write, or that were changed since.")
]
ErrorMap = Annotated[
    bool, Option("--error-map", help="Also save each voxel's chance of being wrong, in percent, as *.errors.nrrd.")
]
