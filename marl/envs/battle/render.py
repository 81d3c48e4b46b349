"""Pictures of a battle, drawn with Pillow at twice the size and shrunk for smooth edges."""

from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from marl.common.errors import UserError, unknown
from marl.envs.battle.maps import MAP_SIZE
from marl.envs.battle.records import AIR
from marl.envs.battle.scene import Body, Scene

_CELL = 44  # pixels, before shrinking
_SHRINK = 2
_HEADER = 64

Colour = tuple[int, int, int]
_BACKGROUND = (13, 17, 26)
_GROUND = {".": (34, 43, 58), "^": (54, 66, 84), "/": (44, 54, 71), "c": (22, 27, 38)}
_TEAMS = ((74, 168, 255), (255, 99, 88))
_SHIELD, _HEALING, _TEXT = (150, 235, 255), (110, 235, 150), (205, 214, 228)
_RAYS = {"agent": (176, 224, 255), "enemy": (255, 200, 130), "healer": _HEALING}

# Half of each type's outline, nose first, in radii. The other half is its mirror image.
_OUTLINES = {
    "marine": ((1.15, 0.12), (0.45, 0.16), (0.45, 0.6), (0, 0.85), (-0.5, 0.6), (-0.65, 0)),
    "marauder": ((0.4, 0.3), (1, 0.35), (1, 0.75), (-0.35, 0.85), (-0.75, 0.4)),
    "medivac": ((0.95, 0.25), (0.3, 0.3), (0.3, 0.95), (-0.3, 0.95), (-0.3, 0.3), (-0.95, 0.25)),
    "zealot": ((0.3, 0), (0.25, 0.35), (1.15, 0.5), (-0.1, 0.85), (-0.7, 0.35)),
    "stalker": ((1, 0), (0.35, 0.35), (0.6, 0.85), (0, 0.5), (-0.7, 0.8), (-0.45, 0.25), (-0.7, 0)),
    "colossus": ((0.9, 0.15), (0.3, 0.25), (0.7, 0.8), (0, 0.35), (-0.7, 0.8), (-0.4, 0.15)),
    "zergling": ((1.15, 0), (-0.8, 0.8), (-0.4, 0)),
    "hydralisk": ((0.75, 0), (0.4, 0.35), (0.75, 0.75), (-0.15, 0.65), (-1, 0)),
    "baneling": ((0.95, 0), (0.4, 0.35), (0.15, 0.75), (-0.45, 0.7), (-0.85, 0.25)),
    "spine_crawler": ((1.1, 0), (0.3, 0.3), (0.3, 0.85), (-0.25, 0.45), (-0.8, 0.5), (-0.55, 0)),
}


class _Canvas:
    """Draws in map coordinates on the part of the map that has ground."""

    def __init__(self, terrain: tuple[str, ...]) -> None:
        background, self._west, self._north = _ground(terrain)
        self.image = background.copy()
        self.pen = ImageDraw.Draw(self.image, "RGBA")

    def at(self, x: float, y: float) -> tuple[float, float]:
        return (x - self._west) * _CELL, (self._north - y) * _CELL + _HEADER

    def disc(self, x: float, y: float, radius: float, **style: Any) -> None:
        box = (*self.at(x - radius, y + radius), *self.at(x + radius, y - radius))
        self.pen.ellipse(box, **style)

    def ray(self, start: tuple[float, float], end: tuple[float, float], colour: Colour) -> None:
        for width, opacity in ((10, 45), (3, 235)):
            self.pen.line([self.at(*start), self.at(*end)], (*colour, opacity), width)
        self.disc(*end, 0.2, fill=(*colour, 90))
        self.disc(*end, 0.09, fill=(255, 255, 255))


@lru_cache(maxsize=4)
def _ground(terrain: tuple[str, ...]) -> tuple[Image.Image, int, int]:
    """The empty battlefield, with the coordinates of its west and north edges."""
    cells = [(x, y) for y in range(MAP_SIZE) for x in range(MAP_SIZE) if terrain[y][x] != "#"]
    if not cells:
        raise UserError("The terrain has no ground.")
    xs, ys = zip(*cells, strict=True)
    west, east, south, north = min(xs) - 1, max(xs) + 2, min(ys) - 1, max(ys) + 2
    size = ((east - west) * _CELL, (north - south) * _CELL + _HEADER)
    image = Image.new("RGB", size, _BACKGROUND)
    pen = ImageDraw.Draw(image, "RGBA")
    for x, y in cells:
        left, top = (x - west) * _CELL, (north - y - 1) * _CELL + _HEADER
        box = (left, top, left + _CELL - 1, top + _CELL - 1)
        pen.rectangle(box, _GROUND[terrain[y][x]])
        pen.rectangle(box, outline=(255, 255, 255, 7))
    return image, west, north


def draw_scene(scene: Scene) -> np.ndarray:
    """Return uint8 [height, width, 3]."""
    canvas = _Canvas(scene.terrain)
    living = sorted((unit for unit in scene.bodies if unit.health > 0), key=lambda unit: unit.layer)
    for unit in scene.bodies:
        if unit.unit not in _OUTLINES:
            raise unknown("unit", unit.unit, _OUTLINES)
        if unit.health <= 0:
            canvas.disc(unit.x, unit.y, unit.radius * 0.7, fill=(*_TEAMS[unit.side], 32))
    for unit in living:
        _draw_body(canvas, unit)
    for blast in scene.blasts:
        canvas.disc(*blast, fill=(170, 230, 80, 22))
    for ray in scene.rays:
        canvas.ray(ray.start, ray.end, _RAYS[ray.source])
    for unit in living:
        _draw_bars(canvas, unit)
    for side in range(2):
        _draw_team(canvas, [unit for unit in scene.bodies if unit.side == side], side)
    return np.array(canvas.image.reduce(_SHRINK))


def _draw_body(canvas: _Canvas, unit: Body) -> None:
    x, y, radius, colour = unit.x, unit.y, unit.radius, _TEAMS[unit.side]
    lift = 0.35 if unit.layer == AIR else 0.07
    canvas.disc(x + lift, y - lift, radius, fill=(0, 0, 0, 70))
    canvas.disc(x, y, radius, fill=(*colour, 50), outline=(*colour, 130), width=2)
    half = _OUTLINES[unit.unit]
    dx, dy = unit.facing_x * radius, unit.facing_y * radius
    outline = [*half, *((ahead, -left) for ahead, left in reversed(half))]
    points = [canvas.at(x + a * dx - b * dy, y + a * dy + b * dx) for a, b in outline]
    canvas.pen.polygon(points, colour, outline=(255, 255, 255, 170))
    canvas.disc(x, y, radius * 0.2, fill=(255, 255, 255, 220))


def _draw_bars(canvas: _Canvas, unit: Body) -> None:
    left, top = canvas.at(unit.x - unit.radius, unit.y + unit.radius + 0.2)
    width, health = 2 * unit.radius * _CELL, unit.health / unit.max_health
    colour = _HEALING if health > 0.5 else (250, 205, 80) if health > 0.25 else (255, 110, 80)
    _draw_bar(canvas, (left, top, width, 5), health, colour)
    if unit.max_shield:
        _draw_bar(canvas, (left, top - 7, width, 5), unit.shield / unit.max_shield, _SHIELD)


def _draw_bar(canvas: _Canvas, box: tuple[float, ...], fraction: float, colour: Colour) -> None:
    left, top, width, height = box
    canvas.pen.rectangle((left, top, left + width, top + height), (70, 80, 98, 200))
    if fraction > 0:
        canvas.pen.rectangle((left, top, left + width * min(fraction, 1), top + height), colour)


def _draw_team(canvas: _Canvas, team: list[Body], side: int) -> None:
    """A side's survivors and its remaining health and shields, above the field."""
    alive = [unit for unit in team if unit.health > 0]
    width = canvas.image.width / 2 - 1.5 * _CELL
    left = canvas.image.width / 2 + _CELL / 2 if side else _CELL
    label = f"{('Agents', 'Enemies')[side]}  {len(alive)} / {len(team)}"
    canvas.pen.text((left, 22), label, _TEXT, ImageFont.load_default(28))
    full = sum(unit.max_health + unit.max_shield for unit in team)
    strength = sum(unit.health + unit.shield for unit in alive) / max(full, 1)
    _draw_bar(canvas, (left, _HEADER, width, 11), strength, _TEAMS[side])
