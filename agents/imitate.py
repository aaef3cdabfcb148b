"""Learn from demonstrations instead of rewards: behaviour cloning, GAIL or a diffusion policy.

Each method is a file in agents/imitation/, and has flags of its own.
"""

import argparse
import pkgutil
from typing import TYPE_CHECKING, Any

from agents.core.command import main
from agents.core.resolving import over_file
from runkit import cli
from runkit.errors import UserError
from runkit.keeper import places_in, stored_settings

if TYPE_CHECKING:
    from agents.imitation.imitator import Imitator

METHODS = {"bc": "cloning:Cloning", "gail": "gail:GAIL", "diffusion": "diffusion:Diffusion"}


def imitator(demos: Any = None, **settings: Any) -> Imitator:
    """An agent of the `method` that the settings name. They are the command's flags, and `env` is as for any agent."""
    return method_in(settings)(demos, **settings)


def method_in(settings: dict[str, Any]) -> type[Imitator]:
    settings = over_file(settings)
    resume = places_in(settings)[0]
    method = settings.get("method") or (stored_settings(resume, "imitate") if resume else {}).get("method", "bc")
    if not isinstance(method, str) or method not in METHODS:
        raise UserError(f"There is no method named {method!r}. Choose from {', '.join(METHODS)}.")
    return pkgutil.resolve_name(f"agents.imitation.{METHODS[method]}")


def _command() -> None:
    """The method decides which other flags there are, so it is found first."""
    parser = argparse.ArgumentParser("python -m agents.imitate", add_help=False, allow_abbrev=False)
    for flag in ("--method", "--resume", "--config"):
        parser.add_argument(flag, default=argparse.SUPPRESS)
    main(method_in(vars(parser.parse_known_args()[0])))


if __name__ == "__main__":
    cli.run(_command)
