"""Hand the cases to workers, no more at a time than there are workers, and gather what comes of each."""

from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait

from segbanana.cohort.batch.job import Case, Job
from segbanana.cohort.batch.work import MOST_STARTS, Outcome
from segbanana.cohort.batch.workers import Workers, scheduler_lost
from segbanana.errors import SegBananaError

STOP_AFTER = 3
"""Cases in a row that meet a fault of the machine or the service, such as a refused key."""
_POLL_S = 2
_NEVER_STARTED = Outcome(
    status="failed",
    note="Workers die before they start a case. Check their memory, and that SegBanana is installed for them.",
    exit_status=1,
    general=True,
)


def run_cases(
    job: Job, cases: Sequence[Case], workers: Workers, on_idle: Callable[[], None] = lambda: None
) -> Iterator[tuple[Case, Outcome]]:
    """Each case as it ends. None starts after the cost cap is reached. `on_idle` is called while no worker exists."""
    waiting, told = deque(cases), job.model_dump_json()
    running: dict[Future[str], Case] = {}
    deaths, faults = Counter[str](), list[str]()
    while waiting or running:
        count = workers.count()
        if not count:
            on_idle()
        # A case that waited in a worker's queue would share the blame for that worker's death.
        while waiting and len(running) < max(count, 1):
            case = waiting.popleft()
            running[workers.submit(told, case.model_dump_json())] = case
        for future in wait(running, _POLL_S, FIRST_COMPLETED).done:
            case = running.pop(future)
            try:
                outcome = Outcome.model_validate_json(future.result())
            except CancelledError:
                raise scheduler_lost() from None
            except ImportError as error:
                raise SegBananaError(f"A worker lacks {error.name}. Install SegBanana for every worker.") from error
            except workers.died:
                deaths[case.name] += 1
                # The next worker reads in the case's record how often it was begun, and gives it up in time.
                if deaths[case.name] <= MOST_STARTS:
                    waiting.appendleft(case)
                    continue
                outcome = _NEVER_STARTED
            yield case, outcome
            faults = [*faults, outcome.note] if outcome.general else faults if outcome.kept else []
            if outcome.capped or len(faults) >= STOP_AFTER:
                stopped, waiting = bool(waiting), deque()
                if stopped and not outcome.capped:
                    raise SegBananaError(f"{STOP_AFTER} cases in a row failed, so the batch stopped.\n{faults[-1]}")


def shard_of(cases: Sequence[Case], shard: tuple[int, int] | None) -> Sequence[Case]:
    """Shard N is shard 0, so a job array may count from 0 or from 1."""
    return cases[shard[0] % shard[1] :: shard[1]] if shard else cases
