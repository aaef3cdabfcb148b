"""An agent as a command."""

import shlex
import sys
from contextlib import closing
from typing import NoReturn

from agents.core.agent import Agent
from agents.core.catalogue import AGENTS, title_of
from agents.core.evaluation import describe
from envs.atari import FRAME_STACK
from envs.preprocessing import PIXEL_SIZE
from runkit import cli, runs

PRECEDENCE = "Some defaults follow the task's spaces. Its preset overrides them, --config that, and flags all."


def main(agent_class: type[Agent], positional: str | None = None) -> NoReturn:
    """`positional` names a setting that is typed without a flag."""
    cli.run(lambda: _train(agent_class, positional))


def _train(agent_class: type[Agent], positional: str | None) -> None:
    summary = (sys.modules[agent_class.__module__].__doc__ or "").partition("\n")[0]
    given = cli.given_flags(agent_class.config_class, f"{summary} {PRECEDENCE}")
    if positional:
        given[positional] = getattr(cli.parse(agent_class.config_class), positional)
    with closing(agent_class(**given)) as agent:
        task, config = agent.task, agent.config
        agent.folder = agent.folder or runs.default_folder(agent.name, task.name, config.seed)
        folder = shlex.quote(str(agent.folder))
        resumed = f", resumed at {agent.steps:,}" if agent.steps else ""
        budget = "up to " * (agent.trainer.converged is not None) + f"{config.steps:,} {agent.unit}"
        twin = " (compiled twin)" * task.native
        print(f"{title_of(agent.name, vars(config))} on {task.name}{twin}: {budget}{resumed}")
        hardware = agent.hardware or f"{agent.threads} CPU thread{'s' * (agent.threads > 1)}"
        print(f"Seed {config.seed}, {hardware}, writing to {folder}", flush=True)
        with agent.keeper.advising("agents", agent.folder, agent.unit):
            agent.learn(verbose=True)
        _report(agent, folder)


def _report(agent: Agent, folder: str) -> None:
    summary, task = agent.summary, agent.task
    steps, seconds = summary["steps"], summary["train_seconds"]
    solved = "" if task.reward_threshold is None else f"; the task counts as solved at {task.reward_threshold:g}"
    print(f"\nTrained for {steps:,} {agent.unit} in {seconds:.2f} s ({steps / seconds:,.0f} a second).")
    if summary.get("converged") is False:
        print(f"The values have not converged. To go on: python -m agents.{agent.name} --resume {folder} --steps MORE")
    source = f"the policy from {agent.unit[:-1]} {summary['policy_steps']:,}"
    print(f"Score: {describe(summary)} on fresh seeds, with {source}{solved}.")
    if "eval_exact" in summary:
        from agents.tabular.exact import optimum

        best = "" if (most := optimum(task)) is None else f"; no policy can expect more than {most:.5g}"
        print(f"Worked out from the transition table, its expected return is {summary['eval_exact']:.5g}{best}.")
    for line in agent.remarks():
        print(line)
    print(f"Run folder: {folder}\nTry next:")
    print(f"  python -m agents.watch {folder}\n  python -m agents.evaluate {folder}\n  tensorboard --logdir {folder}")
    settings = vars(agent.config)
    comparable = settings.get("states", "bins") == "bins" and not settings.get("freeze_encoder")
    if task.entry and not task.kwargs and agent.name in AGENTS and comparable:
        flags = f"--env {shlex.quote(task.entry)} --algo {agent.name}{_compared_flags(agent)}"
        print(f"  python -m agents.compare {flags} --seeds 5")


def _compared_flags(agent: Agent) -> str:
    """Those that say what is observed and by what, where they are not what compare would choose."""
    config, atari = agent.config, agent.task.preprocessing.atari
    usual = {"pixel_size": PIXEL_SIZE, "frame_stack": FRAME_STACK if atari else 1, "encoder": "auto", "memory": "none"}
    values = {name: value for name in usual if (value := getattr(config, name, usual[name])) != usual[name]}
    if values.get("encoder") in ("pca", "pretrained"):  # which stand for nothing without their runs
        values["encoder"] = shlex.quote(str(vars(config)["encoder_run"]))
    return " --pixels" * config.pixels + "".join(f" --{name.replace('_', '-')} {values[name]}" for name in values)
