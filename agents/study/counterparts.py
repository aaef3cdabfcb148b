"""Which of SB3's algorithms faces each of our agents, with its defaults and our names for its settings."""

from typing import Any, NamedTuple

Settings = dict[str, Any]


class Counterpart(NamedTuple):
    name: str  # SB3's class
    defaults: Settings  # SB3's own, spelt out so that a report can show them
    our_names: dict[str, str]  # for each of its settings that our agent has too
    rollout: str = "n_steps"  # the setting that counts each environment's steps between updates
    stands_in: bool = False  # SB3 lacks our algorithm, and this is its nearest


_DEFAULTS: Settings = {
    **{"n_envs": 1, "gamma": 0.99, "learning_rate_schedule": "constant", "norm_obs": False, "norm_reward": False},
    **{"net_arch": [64, 64], "activation_fn": "tanh"},
}
_NAMES = {
    **{"n_envs": "num_envs", "gamma": "gamma", "learning_rate": "lr", "learning_rate_schedule": "lr_schedule"},
    **{"norm_obs": "normalize_obs", "norm_reward": "normalize_reward"},
    **{"net_arch": "hidden", "activation_fn": "activation"},
}
_ROLLOUT_NAMES = {
    **{"n_steps": "rollout_steps", "gae_lambda": "gae_lambda"},
    **{"normalize_advantage": "normalize_advantage", "log_std_init": "log_std_init"},
}
_DESCENT_NAMES = {"ent_coef": "entropy_weight", "max_grad_norm": "max_grad_norm"}

DQN = Counterpart(
    "DQN",
    {
        **_DEFAULTS,
        **{"activation_fn": "relu", "learning_rate": 1e-4, "max_grad_norm": 10, "train_freq": 4, "gradient_steps": 1},
        **{"batch_size": 32, "buffer_size": 1_000_000, "learning_starts": 100, "target_update_interval": 10_000},
        **{"exploration_initial_eps": 1.0, "exploration_final_eps": 0.05, "exploration_fraction": 0.1, "n_steps": 1},
    },
    {
        **_NAMES,
        **{"max_grad_norm": "max_grad_norm", "train_freq": "rollout_steps", "gradient_steps": "updates"},
        **{"batch_size": "batch_size", "buffer_size": "buffer_size", "learning_starts": "learning_starts"},
        **{"target_update_interval": "target_every", "exploration_initial_eps": "epsilon_start", "n_steps": "n_step"},
        **{"exploration_final_eps": "epsilon_end", "exploration_fraction": "epsilon_fraction"},
    },
    rollout="train_freq",
)
A2C = Counterpart(
    "A2C",
    {
        **_DEFAULTS,
        **{"learning_rate": 7e-4, "n_steps": 5, "gae_lambda": 1.0, "normalize_advantage": False, "log_std_init": 0.0},
        **{"ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5, "use_rms_prop": True},
    },
    _NAMES | _ROLLOUT_NAMES | _DESCENT_NAMES | {"vf_coef": "value_weight"},
)
TRPO = Counterpart(
    "TRPO",
    {
        **_DEFAULTS,
        **{"learning_rate": 1e-3, "n_steps": 2048, "gae_lambda": 0.95, "normalize_advantage": True},
        **{"log_std_init": 0.0, "batch_size": 128, "n_critic_updates": 10, "target_kl": 0.01, "cg_max_steps": 15},
        **{"cg_damping": 0.1, "line_search_max_iter": 10, "line_search_shrinking_factor": 0.8},
    },
    {
        **_NAMES,
        **_ROLLOUT_NAMES,
        **{"batch_size": "batch_size", "n_critic_updates": "epochs", "target_kl": "kl_limit"},
        **{"cg_max_steps": "cg_iterations", "cg_damping": "cg_damping", "line_search_max_iter": "backtracks"},
        **{"line_search_shrinking_factor": "backtrack_factor"},
    },
)
PPO = Counterpart(
    "PPO",
    {
        **_DEFAULTS,
        **{"learning_rate": 3e-4, "n_steps": 2048, "gae_lambda": 0.95, "normalize_advantage": True},
        **{"log_std_init": 0.0, "batch_size": 64, "n_epochs": 10, "clip_range": 0.2, "clip_range_schedule": "constant"},
        **{"ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5},
    },
    {
        **A2C.our_names,
        **{"batch_size": "batch_size", "n_epochs": "epochs"},
        **{"clip_range": "clip_range", "clip_range_schedule": "clip_schedule"},
    },
)
RECURRENT_PPO = Counterpart(
    "RecurrentPPO",
    {
        **PPO.defaults,
        **{"n_steps": 128, "batch_size": 128},
        **{"lstm_hidden_size": 256, "shared_lstm": False, "enable_critic_lstm": True},
    },
    PPO.our_names | {"lstm_hidden_size": "memory_size"},
)

PLANNER = "value_iteration"  # its steps are sweeps over the states, until the values settle
TABULAR = (PLANNER, "monte_carlo", "sarsa", "q_learning")
COUNTERPARTS = {
    **dict.fromkeys(TABULAR, DQN._replace(our_names={"gamma": "gamma"}, stands_in=True)),
    "dqn": DQN,
    "reinforce": A2C._replace(our_names=_NAMES | _DESCENT_NAMES | {"log_std_init": "log_std_init"}, stands_in=True),
    "actor_critic": A2C,
    "trpo": TRPO,
    "ppo": PPO,
}


def counterpart_of(algo: str, remembers: bool) -> Counterpart:
    """PPO is the only algorithm that SB3 has with a memory."""
    return RECURRENT_PPO if algo == "ppo" and remembers else COUNTERPARTS[algo]


def counterpart_with(algo: str, sb3: Settings) -> Counterpart:
    """The one that these settings of SB3's are for."""
    return counterpart_of(algo, "lstm_hidden_size" in sb3)
