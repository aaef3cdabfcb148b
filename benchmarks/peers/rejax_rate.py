"""rejax's steps a second on CartPole, once compiled. Arguments: ppo or dqn, our settings as JSON, steps, seed."""

import json
import sys
import time

import jax
import rejax

algo, (ours, steps, seed) = sys.argv[1], map(json.loads, sys.argv[2:])
size = ours["num_envs"] * ours["rollout_steps"]
shared = {"env": "CartPole-v1", "total_timesteps": steps, "eval_freq": steps, "skip_initial_evaluation": True}
shared |= {"learning_rate": ours["lr"], "max_grad_norm": ours["max_grad_norm"]}
if algo == "ppo":
    agent = rejax.PPO.create(
        num_envs=ours["num_envs"],
        num_steps=ours["rollout_steps"],
        num_minibatches=size // ours["batch_size"],
        num_epochs=ours["epochs"],
        ent_coef=0.0,
        agent_kwargs={"activation": ours["activation"], "hidden_layer_sizes": tuple(ours["hidden"])},
        **shared,
    )
else:
    agent = rejax.DQN.create(
        num_envs=size,  # it updates after every step, so this is how it takes as many steps for an update
        num_epochs=ours["updates"],
        batch_size=ours["batch_size"],
        buffer_size=ours["buffer_size"],
        fill_buffer=ours["learning_starts"],
        target_update_freq=ours["target_every"],
        ddqn=ours["double"],
        agent_kwargs={"activation": ours["activation"]},
        **shared,
    )
key = jax.random.PRNGKey(seed)
train = jax.jit(agent.replace(eval_callback=lambda *_: 0).train).lower(key).compile()
started = time.perf_counter()
state, _ = jax.block_until_ready(train(key))
print(int(state.global_step) / (time.perf_counter() - started))
