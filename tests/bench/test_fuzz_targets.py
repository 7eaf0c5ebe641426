"""The fuzzers' rules hold for their seeds, and for seeds with the fuzzers' words spliced in."""

import importlib
import random

import pytest

from benchmarks.fuzz import TARGETS


@pytest.mark.parametrize("rounds", [25, pytest.param(500, marks=pytest.mark.long)])
@pytest.mark.parametrize("name", TARGETS)
def test_the_rules_hold(name, rounds):
    target, chance = importlib.import_module(f"benchmarks.fuzz.{name}"), random.Random(rounds)
    for seed in target.SEEDS:
        target.check(seed)
    for _ in range(rounds):
        sample = chance.choice(target.SEEDS)
        for word in chance.choices(target.WORDS, k=chance.randint(1, 3)):
            place = chance.randint(0, len(sample))
            sample = sample[:place] + word + sample[place:]
        target.check(sample)
