"""`segbanana evaluate`."""

import math
from collections import Counter
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Exit, Option

from segbanana.cli.failures import PARTIAL
from segbanana.cli.options import Channel, Config, Device, Minutes, PlaneName, Seed, Steps, Trajectories
from segbanana.errors import InputError
from segbanana.tables import read_table


def evaluate(
    supports: Annotated[Path, Option(metavar="DIR", help="A folder of labelled cases.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder for the HTML, CSV and JSON.")],
    queries: Annotated[
        Path | None, Option(metavar="DIR", help="Labelled cases to test on. Default: each support, left out in turn.")
    ] = None,
    patients: Annotated[
        Path | None, Option(metavar="CSV", help="A table of case and patient. A patient never supports themselves.")
    ] = None,
    patient_pattern: Annotated[
        str | None, Option(metavar="REGEX", help="Finds the patient in a case's name, such as ^[^_]+")
    ] = None,
    label: Annotated[
        list[str] | None, Option(metavar="NAME", help="A label to evaluate. Repeats. Default: all of them.")
    ] = None,
    cases: Annotated[
        Path | None, Option(metavar="CSV", help="A table with a row for each case, for --by. It may name the patients.")
    ] = None,
    by: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Compare groups by this column. Cut numbers as in age:40,65. Repeats."),
    ] = None,
    skin_tone: Annotated[
        bool, Option("--skin-tone", help="Compare light and dark skin, as measured around the lesion.")
    ] = False,
    success_dice: Annotated[
        float, Option(metavar="DICE", help="The Dice that a success needs when groups are compared.")
    ] = 0.0,
    tolerance: Annotated[float, Option(metavar="MM", help="The tolerance of surface Dice.")] = 2.0,
    train: Annotated[
        bool, Option("--train", help="Train models too, and test each on patients that it never saw.")
    ] = False,
    unlabelled: Annotated[Path | None, Option(metavar="DIR", help="More scans for --train to learn from.")] = None,
    minutes: Minutes = None,
    steps: Steps = None,
    seed: Seed = 0,
    model_alone: Annotated[
        bool, Option("--model-alone", help="With --train, score the models without the supports.")
    ] = False,
    plane: Annotated[PlaneName, Option(help="The plane to slice the scans in.")] = "auto",
    channel: Channel = None,
    device: Device = None,
    config: Config = None,
    trajectories: Trajectories = False,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an earlier evaluation in that folder.")] = False,
) -> None:
    """Measure SegBanana and its critic on your own labelled cases."""
    if patients and patient_pattern is not None:
        raise InputError("--patients and --patient-pattern both say who the patients are. Give one of them.")
    if not 0 <= tolerance < math.inf:
        raise InputError(f"--tolerance {tolerance}: expected a distance in millimetres, such as 2.")
    if not 0 <= success_dice <= 1:
        raise InputError(f"--success-dice {success_dice}: expected a Dice from 0 to 1, such as 0.7.")
    if by and not (cases or patients):
        raise InputError(f"--by {by[0]} needs a table with that column. Give it with --cases.")
    if (cases and not by) or (success_dice and not (by or skin_tone)):
        raise InputError(
            f"{'--cases' if cases else '--success-dice'} is for comparing groups. Name a column with --by."
        )
    of_training = {"--unlabelled": unlabelled, "--minutes": minutes, "--steps": steps}
    of_training |= {"--seed": seed or None, "--model-alone": model_alone or None}
    if not train and (given := [flag for flag, value in of_training.items() if value is not None]):
        raise InputError(f"{given[0]} is for training. Add --train, or leave it out.")
    table = read_table(path, ["case"]) if by and (path := cases or patients) else None
    if table and table.has("patient") and not patients and patient_pattern is None:
        patients = table.path

    from segbanana.cli.display import progress_bar, say, warn_of_missing_device
    from segbanana.datasets.folder import read_supports
    from segbanana.evaluation.folds import plan_folds
    from segbanana.evaluation.groups import split_by_column, split_by_skin_tone
    from segbanana.evaluation.outputs import prepare_folder, write_evaluation
    from segbanana.evaluation.patients import patients_by_pattern, read_patients
    from segbanana.evaluation.running import Outcome, run_folds
    from segbanana.evaluation.summary import summarise, with_fairness
    from segbanana.evaluation.trained import MOST_FOLDS, Training, plan_trials
    from segbanana.session.scene import choose_plane
    from segbanana.session.trajectories.writing import check_folder
    from segbanana.settings import load_settings
    from segbanana.training.budget import Budget
    from segbanana.training.training import unlabelled_scans

    Budget(minutes, steps)  # which checks them
    settings = load_settings(config, device=device)
    warn_of_missing_device(settings.device)
    folders = [folder for folder in (supports, queries) if folder]
    sets = [read_supports(folder, channel=channel) for folder in folders]
    scans = unlabelled_scans(unlabelled, sets[0].channel_count, channel)
    ids = [*(case.id for each in sets for case in each.cases), *(name for name, _ in scans)]
    by_case = read_patients(patients, ids) if patients else None
    if patient_pattern is not None:
        by_case = patients_by_pattern(patient_pattern, ids)
    plan = plan_folds(*sets, patients=by_case, labels=label or (), most_groups=MOST_FOLDS if train else None)
    for fold in plan.folds:  # a plane that a scan lacks is a mistake in the command, not a score of zero
        choose_plane(plane, fold.query.volume, None, fold.supports.cases)
    splits = [split_by_column(table, wish, [fold.query.id for fold in plan.folds]) for wish in by or () if table]
    splits += [split_by_skin_tone(plan.folds)] if skin_tone else []
    if len({split.name for split in splits}) < len(splits):
        raise InputError("--by names one column twice. Keep one.")
    exports = output / "trajectories" if trajectories else None
    for fold in plan.folds if trajectories else ():
        check_folder(output / "trajectories" / fold.query.id, overwrite)
    trials = plan_trials(plan, sets[0], scans, by_case or {}) if train else None
    training = Training(trials, minutes, steps, seed, model_alone) if trials else None
    folders += [unlabelled] if unlabelled else []
    prepare_folder(output, overwrite, folders, [path for path in (patients, cases, config) if path])
    for warning in plan.warnings:
        say(f"Warning: {warning}", "yellow", stderr=True)
    for split in splits:  # groups too small to compare should show before the long run, not after it
        sizes = Counter(split.groups.values()).most_common()
        say(f"Cases by {split.name}: {', '.join(f'{group} {size}' for group, size in sizes)}", stderr=True)
    if settings.is_hosted:
        most = len(plan.folds) * settings.max_cost
        say(
            f"Slices will be sent to Google. Each case stops at ${settings.max_cost:.2f}: up to ${most:.2f} in all.",
            "yellow",
            stderr=True,
        )
    if training:
        say(training.announcement(), stderr=True)

    outcomes: list[Outcome] = []
    try:
        with progress_bar() as context:
            run = partial(run_folds, plane=plane, tolerance_mm=tolerance, exports=exports)
            folds = training.run(plan, settings, context, run) if training else run(plan, settings, context=context)
            for outcome in folds:
                outcomes.append(outcome)
    finally:
        if outcomes:  # Ctrl-C keeps the cases that are done
            outcomes.sort(key=lambda outcome: outcome.fold.query.id)  # they came model by model
            record = with_fairness(summarise(plan, outcomes, settings, tolerance), outcomes, splits, success_dice)
            record |= {"training": training.record()} if training else {}
            paths = write_evaluation(output, record, outcomes)
            for warning in record["warnings"][len(plan.warnings) :]:
                say(f"Warning: {warning}", "yellow", stderr=True)
            _print_summary(record)
            for split in splits:
                _print_groups(split.name, record["fairness"]["splits"][split.name])
            say("\nResults  " + "\n         ".join(map(str, [*paths, *filter(None, [exports])])))
    for case in record["cases"]:
        if case["status"] != "complete":
            cause = f"failed, and counts as zero. {case['error']}" if case["error"] else "has slices that failed."
            say(f"{case['case']} {cause}", "red", stderr=True)
    if not record["complete"]:
        raise Exit(PARTIAL)


def _print_summary(record: dict[str, Any]) -> None:
    from segbanana.cli.display import say
    from segbanana.cli.scores import print_scores, shown

    print_scores(record)
    critic = record["critic"]
    say(f"\nThe critic: Spearman of slice quality against Dice  {shown(critic['slice_spearman'], '.2f')}")
    say(f"            mean error of a label's quality         {shown(critic['volume_estimate_error'], '.2f')}")
    say(f"            calibrated in every run                 {'yes' if critic['calibrated'] else 'no'}")


def _print_groups(name: str, split: dict[str, Any]) -> None:
    from rich.table import Table

    from segbanana.cli.display import console, say
    from segbanana.cli.scores import shown
    from segbanana.evaluation.fairness import describe_tests

    table = Table(f"By {name}", box=None, pad_edge=False)
    for title in ("Successes", "Dice", "IoU", "Cliff's δ of Dice (95% interval)"):
        table.add_column(title, justify="right")
    for group in split["groups"]:
        delta = (
            "reference" if group["name"] == split["reference"] else shown(group["dice_delta"], "+.2f", interval=True)
        )
        successes = f"{group['successes']} of {group['patients']}"
        table.add_row(group["name"], successes, shown(group["dice"]), shown(group["iou"]), delta)
    say()
    console().print(table)
    say("\n".join(describe_tests(split["tests"])))
    for warning in split["warnings"]:
        say(f"Warning: by {name}: {warning}", "yellow", stderr=True)
