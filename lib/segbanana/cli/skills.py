"""`segbanana skills`."""

from pathlib import Path
from typing import Annotated

import typer

from segbanana.cli.failures import explained
from segbanana.cli.options import Channel, Config, Device, Skills, Supports
from segbanana.errors import InputError

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, help="List, edit and teach the wordings of --target.")
Wordings = Annotated[list[str], typer.Argument(metavar="WORDING...", help="Each in quotes.")]
Labels = Annotated[list[str], typer.Option(metavar="NAME", help="A label that the wording means. Repeats.")]


def _file(skills: Path | None, supports: Path | None) -> Path:
    from segbanana.language.skills import FILE_NAME

    if not (path := skills or (supports and supports / FILE_NAME)):
        raise InputError("Name the bank: --supports DIR for the one in that folder, or --skills FILE.")
    if not path.parent.is_dir():
        raise InputError(f"{path.parent}: there is no such folder. Check the path.")
    return path


@app.command("list")
@explained
def show(supports: Supports = None, skills: Skills = None) -> None:
    """List the skills, the most useful first."""
    from segbanana.cli.display import say
    from segbanana.language.skills import read_bank
    from segbanana.language.task import quoted

    bank = read_bank(path := _file(skills, supports))
    for skill in sorted(bank.skills, key=lambda skill: -skill.utility):
        state = "" if skill.is_used else ", not in use"
        say(f"{', '.join(map(quoted, skill.aliases))} -> {', '.join(map(quoted, skill.labels))}")
        audit = f": {quoted(f'{skill.source}: {skill.audit}')}" if skill.audit else ""
        say(f"    {quoted(skill.kind)[1:-1]}, utility {skill.utility:.2f}{state}{audit}")
    say(f"{len(bank.skills)} in {path}")


@app.command()
@explained
def add(wordings: Wordings, label: Labels, supports: Supports = None, skills: Skills = None) -> None:
    """State what a wording means, without a trial. It replaces what the bank held for it."""
    from segbanana.cli.display import say
    from segbanana.datasets.folder import read_supports
    from segbanana.language.learning import why_unused
    from segbanana.language.names import exact_label
    from segbanana.language.skills import LONGEST_ALIAS, Skill, editing
    from segbanana.language.task import quoted

    if not all(0 < len(each.strip()) <= LONGEST_ALIAS for each in (*wordings, *label)):
        raise InputError(f"A wording or a label must have 1 to {LONGEST_ALIAS} characters.")
    offered = [each.name for each in read_supports(supports).labels] if supports else label
    label = [exact_label(name, offered, "--label") for name in label]
    with editing(path := _file(skills, supports)) as bank:
        for wording in wordings:
            bank.remove(wording)
        bank.skills.append(Skill(aliases=wordings, labels=label))
    say(f"Added to {path}.")
    for wording in wordings:
        if instead := why_unused(wording, label, offered, bank):
            rule = "A skill renames one phrase, and never settles a side or a negation"
            say(f"Warning: {rule}, so {quoted(wording)} still {instead}", "yellow", stderr=True)


@app.command()
@explained
def remove(wordings: Wordings, supports: Supports = None, skills: Skills = None) -> None:
    """Forget a wording. A skill goes with its last one."""
    from segbanana.cli.display import say
    from segbanana.language.skills import editing
    from segbanana.language.task import quoted

    with editing(path := _file(skills, supports)) as bank:
        for wording in wordings:
            if not bank.remove(wording):
                raise InputError(f"{path}: no skill has the wording {quoted(wording)}. See `segbanana skills list`.")
    say(f"Removed from {path}.")


@app.command()
@explained
def learn(
    wordings: Wordings,
    label: Labels,
    supports: Annotated[Path, typer.Option(metavar="DIR", help="A folder of two or more labelled cases.")],
    skills: Skills = None,
    channel: Channel = None,
    device: Device = None,
    config: Config = None,
) -> None:
    """Try a wording on your supports, and keep it if its labels segment well and beat the bare request."""
    from segbanana.cli.display import progress_bar, say
    from segbanana.datasets.folder import read_supports
    from segbanana.language.task import quoted
    from segbanana.session.teaching import teach
    from segbanana.settings import load_settings

    settings, path = load_settings(config, device=device, engine="local"), _file(skills, supports)
    with progress_bar() as context:
        outcomes = teach(path, wordings, label, read_supports(supports, channel=channel), settings, context)
    for wording, outcome in zip(wordings, outcomes, strict=True):
        say(f"{quoted(wording)}: {outcome}")
