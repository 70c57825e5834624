"""One table for a study: each label as a person left it, or else as it was predicted, with its interval."""

from dataclasses import dataclass

from segbanana.cohort.batch.job import Case
from segbanana.cohort.batch.state import CASES, OWN_SUPPORT, OWN_TRAINING, FrameSummary, Record, Saved
from segbanana.imaging.labels import name_key
from segbanana.quality.volumes import VolumeErrors
from segbanana.report.measurements import STUDY_COLUMNS, STUDY_SCHEMA, Row
from segbanana.report.schema import DOUBT_BELOW

CHECKED = "SegBanana checked this mask, and did not make it."
_ORDER = ("failed", "partial", "done", "corrected", "accepted", "waiting")


@dataclass(frozen=True)
class Standing:
    case: Case
    record: Record

    @property
    def state(self) -> str:
        return "accepted" if self.record.is_accepted else self.record.status

    @property
    def saved(self) -> Saved | None:
        """Unless the case has failed since, waits to be redone, or has an accepted label in its place."""
        return self.record.saved if self.state in ("done", "corrected", "partial") else None

    @property
    def rated(self) -> list[FrameSummary]:
        """The critic never saw a corrected mask."""
        return self.saved.frames if self.saved and self.state != "corrected" else []

    @property
    def thumbnail(self) -> str:
        accepted = self.record.accepted
        return accepted.thumbnail if accepted and self.record.is_accepted else self.record.thumbnail * bool(self.saved)

    @property
    def weakest(self) -> tuple[FrameSummary, str, float | None] | None:
        """A frame, a label and its quality. One without a quality comes first: it was not found, or not followed."""
        labels = [(frame, name, quality) for frame in self.rated for name, quality in frame.quality.items()]
        return min(labels, key=lambda each: -1 if each[2] is None else each[2], default=None)

    @property
    def is_doubtful(self) -> bool:
        return self.weakest is not None and (self.weakest[2] or 0) < DOUBT_BELOW

    @property
    def gain(self) -> float | None:
        """The Dice that review is expected to gain, in its neediest frame."""
        return max((frame.gain for frame in self.rated if frame.gain is not None), default=None)

    def rank(self) -> tuple[int, bool, float, float]:
        """A label that has no quality has nothing at stake either, but needs a look most."""
        quality = self.weakest[2] if self.weakest else 0
        return _ORDER.index(self.state), quality is not None, -(self.gain or 0), quality or 0

    def rows(self, known: VolumeErrors) -> list[Row]:
        """A case without a result has one row, with no numbers."""
        record = self.record
        shared = {"case": self.case.name, "status": record.status, "source": self.case.source, "note": record.note}
        rows = {(row["frame"], name_key(row["label"])): row for row in self._own_rows(known)}
        if record.accepted and (self.saved or record.is_accepted):
            for row in record.accepted.rows:
                made = {"made_by": "model" if row["review"] == "unchanged" else "person"}
                rows[row["frame"], name_key(row["label"])] = row | made | {"note": record.accepted.note}
        return [dict.fromkeys(STUDY_COLUMNS) | shared | row | {"schema": STUDY_SCHEMA} for row in rows.values() or [{}]]

    def _own_rows(self, known: VolumeErrors) -> list[Row]:
        """Of the labelmap in the batch's own folder."""
        if not (saved := self.saved):
            return []
        record, frames = self.record, {frame.frame: frame for frame in self.rated}
        notes = [record.note, *(each for each in (OWN_SUPPORT, OWN_TRAINING) if each in saved.warnings)]
        notes += [CHECKED] * saved.method.checked
        if slices := saved.method.slices:
            notes.append("Only slices {} to {} were segmented.".format(*slices))
        shared: Row = {
            "case": self.case.name,
            "labelmap": f"{CASES}/{record.labelmap}",
            "note": " ".join(notes).strip(),
        }
        if self.state == "corrected":
            shared |= {"made_by": "person", "review": "corrected"}
        elif not saved.method.checked:
            shared["made_by"] = "model"
        rows = []
        for row in record.rows:
            rating: Row = {}
            if frame := frames.get(row["frame"]):
                rating = {"quality": frame.quality.get(row["label"]), "calibrated": frame.calibrated}
                if ends := known.interval(row["volume_ml"], frame.doubts.get(row["label"])):
                    count = known.count(row["label"])
                    rating |= {"volume_low_ml": ends[0], "volume_high_ml": ends[1], "held_out_cases": count}
            rows.append(row | shared | rating)
        return rows
