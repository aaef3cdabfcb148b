"""What a run on a table says as it goes."""

from typing import Any

import numpy as np

from supervised.classical import metrics
from supervised.classical.catalogue import MODELS, Settings
from supervised.classical.fitting.examples import Examples
from supervised.classical.fitting.scoring import TITLES, Verdict
from supervised.classical.fitting.search import Search, Trial
from supervised.tables.overview import brief, described, figure, printable, show

LISTED_CLASSES = 20


def show_target(examples: Examples) -> None:
    target, note = examples.target, f" ({examples.target.note})" * bool(examples.target.note)
    if not examples.classify:
        print(printable(f"Regression on {target.name}: {described(target)}{note}."))
        return
    balance = described(target, LISTED_CLASSES)
    print(printable(f"Classification of {target.name}, in {len(target.labels):,} classes: {balance}{note}."))
    if all(label.lstrip("-").replace(".", "").isdecimal() for label in target.labels) and len(target.labels) > 2:
        print("If those are amounts, give --task regression.")


def show_plan(search: Search, learned: Examples, test: Examples) -> None:
    sample = f", on a sample of {len(search.examples):,} rows" * (len(search.examples) < len(learned))
    print(f"{len(learned):,} rows to learn from, and {len(test):,} kept for the test.\n")
    print(f"Choosing settings by {search.metric.title} over {len(search.splits)} folds{sample}:", flush=True)


def show_progress(search: Search, trials: list[Trial], seconds: float) -> None:
    best = search.best(trials)
    print(f"  {best.model:<17} {figure(best.mean):>8}   best of {len(trials)}, in {seconds:.1f} s", flush=True)


def show_result(summary: dict[str, Any], warnings: list[str], test: Examples, verdict: Verdict | None) -> None:
    title = TITLES[summary["metric"]]
    if len(summary["ranking"]) > 1:
        print()
        rows = [
            [str(i + 1), each["model"], figure(each["cv_mean"]), f"{each['cv_std']:.2g}", spelt(each["settings"])]
            for i, each in enumerate(summary["ranking"])
        ]
        show(["", "model", title, "spread over folds", "settings"], rows, right=(0, 2, 3))
    chosen = f", with {spelt(summary['settings'])}" * bool(summary["settings"])
    print(f"\n{MODELS[summary['model']].title}{chosen}.")
    for warning in warnings:
        print(f"Warning: {warning}")
    print(f"Cross-validated {title}: {figure(summary['cv_mean'])} (spread over folds {summary['cv_std']:.2g}).")
    if "out_of_bag" in summary:
        print(f"Out-of-bag {'accuracy' if test.classify else 'R2'}: {figure(summary['out_of_bag'])}.")
    if verdict is None:
        return
    guess = "the commonest class" if test.classify else "the mean"
    print(f"Test, on {len(test):,} rows: {scores_spelt(verdict.scores)}.")
    print(f"Always giving {guess} would score {figure(summary['test_baseline'])} in {title}.")
    if copies := summary["rows"]["test_repeats"]:
        print(f"{copies:,} of the test rows stand among the training rows too. If by mistake, they flatter the scores.")
    if test.classify and len(test.target.labels) <= LISTED_CLASSES:
        print()
        _show_classes(test, verdict)


def spelt(settings: Settings) -> str:
    return ", ".join(f"{name}={value}" for name, value in settings.items())


def scores_spelt(scores: dict[str, float]) -> str:
    return ", ".join(f"{TITLES[name]} {figure(score)}" for name, score in scores.items())


def _show_classes(test: Examples, verdict: Verdict) -> None:
    truth, codes = test.target.values, np.arange(len(test.target.labels))
    measures = metrics.precision_score, metrics.recall_score
    scores = np.array([measure(truth, verdict.predictions, average=None, labels=codes) for measure in measures]).T
    counts = np.bincount(truth, minlength=len(codes))
    rows = [
        [brief(label, 40), f"{count:,}", *(f"{score:.3f}" for score in pair)]
        for label, count, pair in zip(test.target.labels, counts, scores, strict=True)
        if count
    ]
    show(["class", "test rows", "precision", "recall"], rows, right=(1, 2, 3))
