"""Two tasks that cannot be solved without memory. Importing this registers their ids with Gymnasium."""

from envs.own import MEMORY, register

register(MEMORY)
