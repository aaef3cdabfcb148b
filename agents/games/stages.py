"""One budget, shared among stages that run in turn."""

from runkit.storage import State

Usage = dict[str, float]  # in each unit that a budget may have, since a resumed run can change to the other


class Stages:
    """Each gets its share of what is left when it starts, and one iteration at least."""

    def __init__(self, shares: dict[str, float]) -> None:
        self.names, self.shares = list(shares), list(shares.values())
        self.index = 0
        self.started: Usage = {}
        self.reports: dict[str, str] = {}

    @property
    def done(self) -> bool:
        return self.index == len(self.names)

    @property
    def current(self) -> str:
        return self.names[min(self.index, len(self.names) - 1)]

    def progress(self, usage: Usage, budget: float, unit: str) -> float:
        """Of the current stage, from 0 to 1."""
        started = self.started.get(unit, 0)
        allowed = (budget - started) * self.shares[self.index] / sum(self.shares[self.index :])
        return min((usage[unit] - started) / allowed, 1.0) if allowed > 0 else 1.0

    def finish(self, report: str, usage: Usage) -> None:
        self.reports[self.current] = report
        self.index, self.started = self.index + 1, usage

    def go_back(self, name: str, usage: Usage) -> None:
        self.index, self.started = self.names.index(name), usage

    def state_dict(self) -> State:
        return {"index": self.index, "started": self.started, "reports": dict(self.reports)}

    def load_state_dict(self, state: State) -> None:
        if state["index"] not in range(len(self.names) + 1):
            raise ValueError("there is no such stage")
        self.index, self.started, self.reports = state["index"], state["started"], dict(state["reports"])
