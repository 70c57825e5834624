"""Scripted tools for the agent's loop. A mask's one grey value is its quality, so a script reads as numbers."""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from segbanana.agent.rules import RuleController
from segbanana.agent.task import Assessment, Candidate, Failure, Finding, Task
from segbanana.agent.tools import Tools
from segbanana.settings import Settings


def candidate(source="scripted", **qualities):
    return Candidate(source, {label: np.full((2, 2), value, np.float32) for label, value in qualities.items()})


def task(index=0, labels=("a",), **more):
    return Task(None, index, labels, **more)


def kept(state):
    return {label: round(float(mask[0, 0]), 3) for label, mask in state.masks.items()}


@dataclass
class Script:
    """`made` and `edited` hold each slice's replies in order. Calls run in threads, after `delay(index)` seconds."""

    made: dict
    edited: dict = field(default_factory=dict)
    findings: dict = field(default_factory=dict)
    """By quality: the codes that the critic attaches to it."""
    critic_failures: int = 0
    delay: object = None
    requests: list = field(default_factory=list)

    def tools(self, settings=None, **replaced):
        tools = dict.fromkeys(("retriever", "generator", "editor", "critic"), self)
        return Tools(**tools | {"controller": RuleController(settings or Settings().agent)} | replaced)

    def retrieve(self, requests):
        return [((),) * request.sets for request in requests]

    def generate(self, requests):
        return self._serve(self.made, requests)

    def edit(self, requests):
        return self._serve(self.edited, requests)

    def judge(self, requests):
        if self.critic_failures:
            self.critic_failures -= 1
            return [Failure("The critic timed out.")] * len(requests)
        return [
            {k: [self._assess(each, k) for each in request.pool] for k in request.task.labels} for request in requests
        ]

    def _assess(self, each, label):
        if label not in each.masks:
            return None
        quality = round(float(each.masks[label][0, 0]), 3)
        return Assessment(quality, tuple(Finding(code, (0, 0, 0.5, 0.5)) for code in self.findings.get(quality, ())))

    def _serve(self, replies, requests):
        def serve(request):
            if self.delay:
                time.sleep(self.delay(request.task.index))
            return replies[request.task.index].pop(0)

        self.requests.append(list(requests))
        with ThreadPoolExecutor(8) as pool:
            return list(pool.map(serve, requests))
