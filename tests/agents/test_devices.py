"""Every deep agent on a GPU. The oracle is the same run in ordinary torch on the CPU."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces

import agents
from agents.core.catalogue import agent_class
from agents.core.heads import CategoricalHead
from agents.ppo import PPO
from envs.spaces import ActionLayout
from runkit.descent import MANY_ROWS, minibatches
from runkit.mirror import Mirror
from tests.agents.helpers import DEEP, SMALL, small, weights
from tests.simulated_device import DeviceFault

pytestmark = pytest.mark.filterwarnings("error:.*runs uncompiled")


class Mixed(gym.Env):
    """An image, a vector and a category, with a mask. Episodes end both ways."""

    observation_space = spaces.Dict(
        image=spaces.Box(0, 255, (4, 4, 3), np.uint8), vector=spaces.Box(-1, 1, (2,)), kind=spaces.MultiDiscrete([2, 3])
    )
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.show()

    def step(self, action):
        assert action != self.illegal
        self.time += 1
        obs, info = self.show()
        return obs, float(action), self.np_random.random() < 0.1, self.time == 5, info

    def show(self):
        rng = self.np_random
        self.illegal = rng.integers(3)
        obs = {"image": rng.integers(256, size=(4, 4, 3), dtype=np.uint8), "vector": rng.random(2, np.float32)}
        return obs | {"kind": rng.integers([2, 3])}, {"action_mask": np.arange(3) != self.illegal}


MEMORY = {"memory_size": 16, "memory_window": 3, "sequence_length": 3}
CASES = {
    "vector": ("CartPole-v1", {"normalize_obs": True, "normalize_reward": True}),
    "image, dict and mask": (Mixed, {}),
    "lstm": (Mixed, MEMORY | {"memory": "lstm", "encoder": "mlp"}),
    "transformer": ("CartPole-v1", MEMORY | {"memory": "transformer"}),
}
SHORT = {
    "dqn": {"rollout_steps": 6, "updates": 2, "target_every": 12, "burn_in": 1, "buffer_size": 40},
    "reinforce": {"horizon": 6, "batch_size": 4, "epochs": 1},
    "actor_critic": {"rollout_steps": 6},
    "trpo": {"rollout_steps": 6, "cg_iterations": 2, "epochs": 1},
    "ppo": {"rollout_steps": 6, "batch_size": 6, "epochs": 1},
}


def make(env, algo, device, **settings):
    usual = {"hidden": (8,), "steps": 48, "eval_max_steps": 4, "mixed_precision": False, "compile": device == "cuda"}
    return small(env, algo, device=device, **usual | SHORT[algo] | settings)


def assert_alike(ours, theirs):
    assert ours.steps == theirs.steps
    for name, expected in weights(theirs).items():
        np.testing.assert_allclose(weights(ours)[name], expected, rtol=2e-3, atol=2e-4, err_msg=name)


def assert_trains_as_on_the_cpu(cuda, env, algo, **settings):
    ours = make(env, algo, "cuda", **settings)
    before = weights(ours)
    assert ours.learn().policy.device.type == "cuda"
    assert any(np.abs(array - before[name]).max() > 5e-4 for name, array in weights(ours).items() if "weight" in name)
    assert not cuda or bool(cuda.replays) == ours.config.compile
    assert_alike(ours, make(env, algo, "cpu", **settings | {"compile": False}).learn())


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("algo", DEEP)
def test_every_agent_learns_what_it_would_on_the_cpu(cuda, algo, case):
    env, settings = CASES[case]
    assert_trains_as_on_the_cpu(cuda, env, algo, **settings)


@pytest.mark.parametrize(
    ("env", "algo", "settings"),
    [
        ("Pendulum-v1", "ppo", {"objective": "penalty"}),
        ("CartPole-v1", "ppo", {"compile": False}),
        ("CartPole-v1", "actor_critic", {"rollout_steps": 1, "steps": 16}),
        ("CartPole-v1", "dqn", {"prioritised": True, "n_step": 3, "frame_stack": 2}),
        ("CartPole-v1", "dqn", {"compile": False}),
    ],
)
def test_other_settings(cuda, env, algo, settings):
    assert_trains_as_on_the_cpu(cuda, env, algo, **settings)


@pytest.mark.parametrize(("first", "second"), [("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.parametrize("algo", DEEP)
def test_a_run_opens_and_resumes_on_the_other_device(cuda, algo, first, second, tmp_path):
    saved = make("CartPole-v1", algo, first, steps=24).learn()
    folder, obs = saved.save(tmp_path / "run"), np.random.default_rng(0).normal(size=(20, 4))
    loaded = agents.load(folder)
    np.testing.assert_array_equal(*(side.predict(obs, deterministic=True)[0] for side in (loaded, saved)))

    resumed = agent_class(algo)(resume=folder, device=second, compile=second == "cuda")
    assert resumed.policy.device.type == second
    assert_alike(resumed.learn(24), saved.learn(24))


def faulty(fault):
    class Faulty(PPO):
        def update(self, rows, lr, epsilon, beta):
            super().update(rows, fault(lr), epsilon, beta)

    return Faulty("CartPole-v1", device="cuda", steps=96, eval_every=0, eval_episodes=1, **SMALL["ppo"])


def test_a_tensor_left_on_the_host_is_caught(cuda):
    with pytest.raises((DeviceFault, RuntimeError), match="same device"):
        faulty(lambda lr: lr * torch.ones(1)).learn()


def test_a_host_read_in_an_update_is_caught(cuda):
    with pytest.raises(UserWarning, match=r"update runs uncompiled.*reads a tensor's value"):
        faulty(lambda lr: lr.item()).learn()


def test_a_rollout_that_is_not_sent_is_caught(simulated, monkeypatch):
    monkeypatch.setattr(Mirror, "send", lambda self, index=...: None)
    with pytest.raises(AssertionError):
        assert_trains_as_on_the_cpu(simulated, "CartPole-v1", "ppo")


def test_ppo_waits_for_the_gpu_only_where_it_needs_an_answer(simulated):
    agent = make("CartPole-v1", "ppo", "cuda", epochs=5, normalize_obs=True, normalize_reward=True).learn()
    before = simulated.waits
    agent.step(0.5)
    assert simulated.waits - before == 6 + 2 + 2  # each step's actions, the rollout's values, and check_finite


@pytest.mark.gpu
@pytest.mark.parametrize("algo", [algo for algo in DEEP if algo != "trpo"])
def test_mixed_precision_learns_with_graphs_as_without(algo):
    if not torch.cuda.is_bf16_supported(including_emulation=False):
        pytest.skip("needs bfloat16")
    graphed, plain = (make(Mixed, algo, "cuda", mixed_precision=True, compile=on).learn() for on in (True, False))
    assert graphed.hardware.mixed and plain.hardware.mixed
    assert all(parameter.dtype == torch.float32 for parameter in graphed.policy.parameters())
    assert_alike(graphed, plain)


@pytest.mark.gpu
def test_ppo_learns_catch_from_pixels_on_the_device_that_auto_takes():
    agent = PPO("Catch-v0", pixels=True, steps=300_000, stop_at=0.9).learn()
    assert agent.hardware.device.type == "cuda"
    assert agent.summary["eval_mean"] > 0.8


def test_the_hosts_quick_noise_is_numpys_own():
    head = CategoricalHead(ActionLayout(spaces.Discrete(3)))
    expected = np.random.default_rng(0).gumbel(size=(1000, 1, 3)).astype(np.float32)
    np.testing.assert_allclose(head.noise(np.random.default_rng(0), 1000), expected, rtol=2e-7, strict=True)


def test_the_hosts_quick_shuffle_is_a_fair_permutation():
    batches = np.stack(list(minibatches(np.arange(MANY_ROWS), MANY_ROWS // 8, 1, np.random.default_rng(0))))
    np.testing.assert_array_equal(np.sort(batches, axis=None), np.arange(MANY_ROWS))
    from_each_eighth = [np.bincount(batch * 8 // MANY_ROWS) for batch in batches]
    np.testing.assert_allclose(from_each_eighth, MANY_ROWS / 64, rtol=0.15)  # five standard deviations
