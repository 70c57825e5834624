"""The scores of `evaluate` and `compare`, as the terminal shows them."""

from typing import Any

from rich.table import Table

from segbanana.cli.display import console


def print_scores(record: dict[str, Any]) -> None:
    table = Table("Label", box=None, pad_edge=False)
    for title in ("Cases", "Dice (95% interval)", "HD95, mm", "Surface Dice", "Volume ICC"):
        table.add_column(title, justify="right")
    for name, row in (*record["labels"].items(), ("All labels", record["overall"])):
        scores = shown(row["dice"], interval=True), shown(row["hd95_mm"], ".1f"), shown(row["surface_dice"])
        table.add_row(name, str(row["dice"]["n"]), *scores, shown(row["icc"], ".2f") if "icc" in row else "")
    console().print(table)


def shown(statistic: dict[str, Any], form: str = ".3f", *, interval: bool = False) -> str:
    if statistic["value"] is None:
        return "-"
    ends = statistic["interval"] if interval else None
    return format(statistic["value"], form) + (f" ({ends[0]:.2f} to {ends[1]:.2f})" if ends else "")
