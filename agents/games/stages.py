"""One budget, shared among stages that run in turn."""

from runkit.storage import State


class Stages:
    """Each gets its share of what is left when it starts, and one iteration at least."""

    def __init__(self, shares: dict[str, float]) -> None:
        self.names, self.shares = list(shares), list(shares.values())
        self.index, self.started = 0, 0.0
        self.reports: dict[str, str] = {}

    @property
    def done(self) -> bool:
        return self.index == len(self.names)

    @property
    def current(self) -> str:
        return self.names[min(self.index, len(self.names) - 1)]

    def progress(self, spent: float, budget: float) -> float:
        """Of the current stage, from 0 to 1."""
        allowed = (budget - self.started) * self.shares[self.index] / sum(self.shares[self.index :])
        return min((spent - self.started) / allowed, 1.0) if allowed > 0 else 1.0

    def finish(self, report: str, spent: float) -> None:
        self.reports[self.current] = report
        self.index, self.started = self.index + 1, spent

    def go_back(self, name: str, spent: float) -> None:
        self.index, self.started = self.names.index(name), spent

    def state_dict(self) -> State:
        return {"index": self.index, "started": self.started, "reports": dict(self.reports)}

    def load_state_dict(self, state: State) -> None:
        self.index, self.started, self.reports = state["index"], state["started"], dict(state["reports"])
