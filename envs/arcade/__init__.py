"""Catch, Breakout and Snake on a 10x10 board. Importing this registers their ids with Gymnasium."""

from envs.own import ARCADE, register

register(ARCADE)
