"""The area under PPO's evaluation curve on CartPole-v1, beside SB3's with our settings and with the zoo's."""

from dataclasses import dataclass
from typing import Literal

from agents.compare import CompareConfig, compare
from agents.study.matchup import SIDES
from agents.study.results import Results
from benchmarks.common import print_table
from runkit import cli
from runkit.settings import Count


@dataclass(frozen=True)
class Config:
    seeds: Count = 20


def row(settings: Literal["tuned", "matched"], seeds: int) -> list[str]:
    results = compare(CompareConfig(env="CartPole-v1", settings=settings, seeds=seeds))
    assert isinstance(results, Results)
    area = results.measures["area_under_curve"]
    ratio = area.estimates["palaestra"].value / area.estimates["sb3"].value
    return [settings, *(f"{area.figure(side)} ({area.spread(side)})" for side in SIDES), f"{ratio:.3f}", area.verdict]


def main() -> None:
    seeds = cli.parse(Config, __doc__).seeds
    print_table(["settings", *SIDES.values(), "ratio", "verdict"], [row("matched", seeds), row("tuned", seeds)])


if __name__ == "__main__":
    cli.run(main)
