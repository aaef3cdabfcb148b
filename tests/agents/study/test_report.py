import csv
import re
from dataclasses import replace

import pytest

from agents.study.counterparts import PPO
from agents.study.matchup import SIDES, Matchup
from agents.study.overview import Overview, line
from agents.study.report import print_overview, print_results, write_overview, write_report
from agents.study.results import Results, as_csv
from agents.study.trial import Trial

NASTY = r"=<script>alert(1)</script> $\bad{$ [/red] {{ 7 * 7 }}"


def results(seeds, threshold, name="Toy"):
    matchup = Matchup(
        **{"env": name, "env_kwargs": {"key": name}, "name": name, "algo": "ppo", "notes": [name], "asked": []},
        **{"settings": "tuned", "ours": {"lr": name, "native": True}, "sb3": PPO.defaults, "budget": "shared"},
        **{"steps": 100, "sb3_steps": 100, "zoo_steps": None, "eval_every": 50, "sb3_eval_every": 50},
        **{"eval_episodes": 2, "eval_max_steps": 10, "reward_threshold": None, "optimum": None},
    )
    trials = []
    for side, pace in zip(SIDES, (1, 20), strict=True):
        history = [{"steps": 50 * i, "time/train_seconds": pace * i, "eval/mean_reward": 4.0 * i} for i in (1, 2)]
        summary = {"steps": 100, "policy_steps": 100, "train_seconds": 2 * pace, "eval_mean": 8.0}
        summary |= {"eval_episodes": 2, "eval_capped": 1}
        trials += [Trial(side, seed, 0.1, 0.0, history, summary) for seed in range(seeds)]
    return Results(matchup, trials, threshold)


def test_a_users_text_stays_text_and_the_page_needs_nothing_else(tmp_path, capsys):
    write_report(results(4, 8, NASTY), tmp_path)
    print_results(results(4, 8, NASTY))
    assert NASTY in capsys.readouterr().out
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "{{ 7 * 7 }}" in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["data:image"] * 2
    assert not re.search(r"\bnan\b", re.sub(r'base64,[^"]*', "", page))
    with (tmp_path / "results.csv").open(newline="") as file:
        assert {row["env"] for row in csv.DictReader(file)} == {"'" + NASTY}


def test_a_users_text_stays_text_in_the_overview(tmp_path, capsys):
    overview = Overview([results(1, 8, NASTY)], {NASTY: NASTY})
    write_overview(overview, tmp_path, [tmp_path / "Toy/ppo/report.html"])
    print_overview(overview)
    assert f" {NASTY} " in capsys.readouterr().out.partition("Interquartile")[0]
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert re.findall(r'(?:src|href)="(.{10})', page) == ["Toy/ppo/re", "data:image"]


def test_unequal_budgets_are_shown_and_their_areas_are_not_compared():
    outcome = results(4, 8)
    assert [cell.wins for cell in line(outcome).cells] == [False, False, True, False, True, False]
    outcome = replace(outcome, matchup=replace(outcome.matchup, steps=2_000_000, zoo_steps=500))
    assert line(outcome).steps == "2M/100†"
    assert "area_under_curve" not in outcome.measures
    assert "The budgets differ: 2,000,000 steps (SB3: 100 steps)" in outcome.notes[-1]


def test_figures_and_verdict_by_hand():
    outcome = results(4, 8)
    row = list(csv.DictReader(as_csv([outcome]).splitlines()))[-1]
    names = ("final_return", "area_under_curve", "steps_to_threshold", "seconds_to_threshold", "steps_per_second")
    assert [float(row[name]) for name in names] == [8, 5, 100, 40, 2.5]
    assert outcome.verdict == "Final return: no detectable difference. Seconds to 8: Palaestra 20.0x sooner."
    assert "4 of SB3's final episodes were stopped at 10 steps." in outcome.notes


@pytest.mark.parametrize("seeds", [1, 3])
def test_few_seeds_give_no_verdict(seeds):
    outcome = results(seeds, 8)
    assert outcome.verdict.startswith("Too few seeds")
    assert "bootstrap" not in outcome.legend


def test_a_missing_or_unreached_threshold_is_said():
    assert "no threshold" in results(4, None).legend
    assert "steps_to_threshold" not in results(4, None).measures
    assert results(4, 9).measures["steps_to_threshold"].verdict == "neither reached it"
    assert next(csv.DictReader(as_csv([results(4, 9)]).splitlines()))["steps_to_threshold"] == ""
