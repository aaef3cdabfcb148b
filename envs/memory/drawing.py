"""The T-maze and the cart as pictures. With `--pixels` an agent sees these, so they give away nothing hidden."""

import functools
import math

import pygame
from pygame import Rect, Vector2, draw

from envs.arcade.screen import AMBER, BACKGROUND, BLUE, FINE, FLOOR, GREEN, LINES, MUTED, ORANGE, RED, Picture, shrunk
from envs.classic.cartpole import HALF_LENGTH, MAX_POSITION

WIDTH, HEIGHT = 640, 320
LANE, ARM = 64 * FINE, 108 * FINE  # the corridor's width, and the distance from its middle to a goal
METRE, TRACK = 116, 250  # pixels; the height of the track from the top
MOST_MARKS = 60


@functools.lru_cache(maxsize=48)
def draw_maze(length: int, position: int, goal: int | None, turn: int) -> Picture:
    """`goal` is None while the agent is not to see it. It and `turn` are 0 for up and 1 for down."""
    picture = _blank(FINE)
    first, junction = Vector2(LANE, HEIGHT * FINE / 2), Vector2(WIDTH * FINE - LANE, HEIGHT * FINE / 2)
    arms = [junction + Vector2(0, -ARM), junction + Vector2(0, ARM)]
    for colour, width in ((MUTED, LANE + 8), (LINES, LANE)):
        for one, other in ((first, junction), arms):
            draw.rect(picture, colour, Rect(one, other - one).inflate(width, width), border_radius=width // 5)
    for step in range(0, length + 1, math.ceil(length / MOST_MARKS)):
        draw.circle(picture, "#4a5468", first.lerp(junction, step / length), 6)
    for side, arm in enumerate(arms):
        colour = "#4a5468" if goal is None or position == 0 else GREEN if side == goal else RED
        draw.circle(picture, colour, arm, 54, 9)
    if goal is not None and position == 0:
        way = Vector2(0, 1 if goal else -1)
        outline = [(-20, -50), (20, -50), (20, 0), (56, 0), (0, 60), (-56, 0), (-20, 0)]
        draw.polygon(picture, AMBER, [first + way * (190 + along) + Vector2(across, 0) for across, along in outline])
    agent = arms[turn] if position > length else first.lerp(junction, position / length)
    draw.circle(picture, ORANGE, agent, 38)
    for across in (-14, 14):
        draw.circle(picture, "white", agent + Vector2(across + 3, -7), 11)
        draw.circle(picture, BACKGROUND, agent + Vector2(across + 6, -6), 6)
    return shrunk(picture)


def draw_cart(position: float, angle: float) -> Picture:
    picture, (cart, pole) = _track().copy(), _cart_and_pole()
    hinge = Vector2(WIDTH / 2 + METRE * position, TRACK - 34)
    picture.blit(cart, cart.get_rect(midbottom=(hinge.x, TRACK)))
    pole = pygame.transform.rotozoom(pole, -math.degrees(angle), 1)
    picture.blit(pole, pole.get_rect(center=hinge + Vector2(0, -METRE * HALF_LENGTH).rotate_rad(angle)))
    return picture


def _blank(scale: int) -> Picture:
    picture = pygame.Surface((WIDTH * scale, HEIGHT * scale))
    picture.fill(FLOOR)
    return picture


@functools.cache
def _track() -> Picture:
    picture = _blank(1)
    picture.fill(LINES, (0, TRACK, WIDTH, HEIGHT))
    picture.fill(MUTED, (0, TRACK, WIDTH, 2))
    for place, colour in ((-MAX_POSITION, RED), (0, MUTED), (MAX_POSITION, RED)):
        picture.fill(colour, (WIDTH / 2 + METRE * place - 2, TRACK + 2, 4, 18))
    return picture


@functools.cache
def _cart_and_pole() -> tuple[Picture, Picture]:
    cart = pygame.Surface((76 * FINE, 42 * FINE))
    cart.fill(FLOOR)
    draw.rect(cart, BLUE, (0, 0, 152, 62), border_radius=14)
    for x in (34, 118):
        draw.circle(cart, BACKGROUND, (x, 64), 20)
        draw.circle(cart, MUTED, (x, 64), 20, 6)
    pole = pygame.Surface((16 * FINE, (2 * HALF_LENGTH * METRE + 16) * FINE), pygame.SRCALPHA)
    pole.fill(f"{AMBER}00")  # clear pixels still lend their colour to the edges
    draw.rect(pole, AMBER, pole.get_rect().inflate(-8, -8), border_radius=12)
    draw.circle(pole, BACKGROUND, (16, pole.get_height() - 16), 6)
    return shrunk(cart), shrunk(pole)
