"""How much sooner eight calls at a time finish than one, and what hybrid spends on 100 slices.

    python benchmarks/gemini_concurrency.py [--hybrid]

It runs against the tests' loopback stand-in, so it needs no key and says nothing of Gemini's accuracy.
"""

import argparse
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from gemini import stand_in
from gemini.phantom import hosted, phantom
from segbanana import RunContext, Settings, segment
from segbanana.engines.gemini.pictures import PICTURE_SIZE, legends
from segbanana.engines.gemini.prompts import prompt
from segbanana.engines.gemini.service import Service
from segbanana.imaging.crop import Crop
from segbanana.imaging.windowing import SOFT_TISSUE

LATENCY_S, CALLS, SLICES = 0.5, 32, 8


def calls_alone(settings: Settings) -> Callable[[], object]:
    """Image calls through the SDK, the cap and the rate limit, without decoding."""
    picture = SOFT_TISSUE.apply(190 * phantom(1)[1]["ball"][0])
    query = Crop.whole((picture.shape[0], picture.shape[1]), (1, 1)).render(picture, PICTURE_SIZE)
    asked = prompt("paint", [query], scene="", legend=legends(["ball"])[0], instruction="", supports=[])
    service = Service(settings)
    return lambda: service.each(lambda draw: service.paint(asked, draw), range(CALLS), RunContext())


def whole_run(settings: Settings) -> Callable[[], object]:
    """From words to a report, with the rendering and decoding of every picture."""
    image = phantom(SLICES)[0]
    return lambda: segment(image, target="rod", settings=settings)


def compare(server: stand_in.StandIn, job: Callable[[Settings], Callable[[], object]]) -> None:
    seconds = []
    # The first pass has the stand-in work out its replies, so that only the client is timed.
    for concurrency, server.latency_s in ((8, 0), (1, LATENCY_S), (8, LATENCY_S)):
        run = job(hosted(cache_gb=0, gemini={"concurrency": concurrency}))
        server.calls.clear()
        started, processor = time.perf_counter(), time.process_time()
        run()
        seconds.append(time.perf_counter() - started)
    print(
        f"{job.__name__}: {len(server.calls)} calls take {seconds[1]:.1f} s one at a time and {seconds[2]:.1f} s eight "
        f"at a time ({time.process_time() - processor:.1f} s of CPU): {seconds[1] / seconds[2]:.1f} times faster"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hybrid", action="store_true", help="count hybrid's calls on 100 slices instead")
    hybrid = parser.parse_args().hybrid
    with stand_in.StandIn() as server:
        os.environ.update(server.environment)
        if hybrid:
            usage = segment(phantom(100)[0], target="ball", settings=hosted("hybrid", cache_gb=0)).report["usage"]
            print(f"{len(server.of('paint', 'edit'))} image calls of {len(server.calls)} in all: {usage['hybrid']}")
            return
        replies: dict[bytes, object] = {}

        def remembered(call: stand_in.Call) -> object:
            return replies.get(call.raw) or replies.setdefault(call.raw, stand_in.USUAL[call.kind](call))

        server.script = dict.fromkeys(stand_in.USUAL, remembered)
        compare(server, calls_alone)
        compare(server, whole_run)


if __name__ == "__main__":
    main()
