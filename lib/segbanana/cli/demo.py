"""`segbanana demo`."""

from pathlib import Path
from typing import Annotated

from typer import Option


def demo(
    output: Annotated[
        Path, Option("--output", "-o", metavar="DIR", help="The folder for the sample and the result.")
    ] = Path("segbanana-demo"),
    study: Annotated[bool, Option("--study", help="Write a small study to practise on, and segment nothing.")] = False,
) -> None:
    """Segment a sample chest CT from a few drawn slices, and score it."""
    from segbanana.cli.display import print_report, say
    from segbanana.cli.job import finish_frames, run_and_save_frames
    from segbanana.cli.sample import Sample
    from segbanana.cli.sample_study import POSES, write_study
    from segbanana.session.frames import Frames

    if study:
        write_study(output)
        say(
            f"{output / 'scans'} has {len(POSES)} made-up cases, all from one chest CT. The tutorial goes on from here."
        )
        return
    sample = Sample.prepare(output)
    result_path = output / "result.seg.nrrd"
    shown = ", ".join(str(index) for index in sample.shown)
    say(f"A chest CT of {sample.reference.grid.shape[2]} slices. Slices {shown} are drawn; the rest are not. Running:")
    absent = sample.absent()
    flags = "".join(f' --absent "{name}:{index}"' for name, indices in absent.items() for index in indices)
    say(f"  segbanana segment {sample.image} --drawn {sample.drawn}{flags} -o {result_path}\n", "bold")

    (result,), saved = run_and_save_frames(Frames(sample.image, drawn=sample.drawn, absent=absent), result_path)
    print_report(result.report, {"Dice on slices\nnot shown": sample.score(result.segmentation)})
    finish_frames([result], saved)
