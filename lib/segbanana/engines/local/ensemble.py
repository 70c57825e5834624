"""GENERATE: each candidate is a weighted vote of the generators, and their fusion is a candidate too."""

from collections.abc import Sequence
from itertools import chain, zip_longest

from segbanana.agent.task import Candidate, Failure, Masks, SupportSlice
from segbanana.agent.tools import GenerateRequest
from segbanana.context import RunContext
from segbanana.engines.local.generators import GENERATORS
from segbanana.engines.local.generators.protocol import LEAD, Ballot, Evidence, Vote
from segbanana.models.threads import parallel_map


class Ensemble:
    def __init__(self, evidence: Evidence, context: RunContext) -> None:
        self._evidence, self._context = evidence, context
        self._generators = [kind(evidence) for kind in GENERATORS]

    def generate(self, requests: Sequence[GenerateRequest]) -> list[tuple[Candidate, ...] | Failure]:
        return parallel_map(self._candidates, requests, self._evidence.head.models.device)

    def _candidates(self, request: GenerateRequest) -> tuple[Candidate, ...] | Failure:
        self._context.check()
        examples = [each for each in dict.fromkeys(chain(*zip_longest(*request.supports))) if each]
        if not examples:
            return Failure("The local engine needs supports, drawn slices or clicks.", final=True)
        ballot = Ballot(request.task, examples, self._evidence.from_supports)
        for generator in self._generators:
            ballot.cast(generator)

        def candidate(source: str, chosen: Sequence[SupportSlice]) -> Candidate:
            votes = ballot.votes(chosen)
            # Where nothing may be, the others were not really asked, and their silence is no evidence.
            heard = votes if ballot.possible else {LEAD: votes[LEAD]}
            shown = {name: _arrays(vote) for name, vote in heard.items()}
            return Candidate(source, _arrays(ballot.fused(votes)), tuple(chosen), shown)

        if not ballot.possible:
            return (candidate("fused", examples),)
        sets = [each for each in dict.fromkeys(request.supports) if each]
        made = [candidate(f"supports {n}", chosen) for n, chosen in enumerate(sets, start=1)]
        return (*made, candidate("fused", examples)) if len(made) > 1 else tuple(made)


def _arrays(vote: Vote) -> Masks:
    return {label: probability.numpy() for label, probability in vote.items()}
