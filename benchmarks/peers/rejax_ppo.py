"""rejax's steps a second on CartPole, once compiled. Arguments: envs, rollout, minibatch, epochs, steps, seed."""

import sys
import time

import jax
from rejax import PPO

envs, rollout, batch, epochs, steps, seed = map(int, sys.argv[1:])
agent = PPO.create(
    env="CartPole-v1",
    num_envs=envs,
    num_steps=rollout,
    num_minibatches=envs * rollout // batch,
    num_epochs=epochs,
    total_timesteps=steps,
    eval_freq=steps,
    skip_initial_evaluation=True,
    learning_rate=3e-4,
    max_grad_norm=0.5,
    ent_coef=0.0,
    agent_kwargs={"activation": "tanh", "hidden_layer_sizes": (64, 64)},
).replace(eval_callback=lambda *_: 0)
key = jax.random.PRNGKey(seed)
train = jax.jit(agent.train).lower(key).compile()
started = time.perf_counter()
state, _ = jax.block_until_ready(train(key))
print(int(state.global_step) / (time.perf_counter() - started))
