"""Pictures of the sports, drawn with Pillow."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

BLUE, ORANGE, WHITE, INK = "#2f6fdb", "#f07f24", "#ffffff", "#1d2733"
PALE_BLUE, PALE_ORANGE = "#9cc3ff", "#ffcf9e"
SURROUND, GRASS, LINE, NETTING = "#23402f", ("#3f8f52", "#47995a"), "#e6f2e8", "#6f8f7b"
OVERSAMPLING = 3  # Pillow draws hard edges, so draw large and shrink


class Canvas:
    """A picture of the rectangle with corners `low` and `high`, addressed in metres, y up."""

    def __init__(self, low: complex, high: complex, width: int, background: str) -> None:
        self.origin = complex(low.real, high.imag)
        self.scale = OVERSAMPLING * width / (high - low).real
        height = round(width * (high - low).imag / (high - low).real)
        self.image = Image.new("RGB", (OVERSAMPLING * width, OVERSAMPLING * height), background)
        self.draw = ImageDraw.Draw(self.image)

    def box(self, first: complex, second: complex, fill: str | None, edge: bool = False) -> None:
        (left, right), (top, bottom) = map(sorted, zip(*self._pixels(first, second), strict=True))
        self.draw.rectangle(
            (left, top, right, bottom), fill, LINE if edge else None, 2 * OVERSAMPLING
        )

    def disc(self, centre: complex, radius: float, fill: str | None, edge: str = INK) -> None:
        (point,) = self._pixels(centre)
        self.draw.circle(point, radius * self.scale, fill, edge, 3 * OVERSAMPLING // 2)

    def line(self, start: complex, end: complex, colour: str, width: int = 2) -> None:
        self.draw.line(self._pixels(start, end), colour, width * OVERSAMPLING)

    def player(self, centre: complex, heading: complex, radius: float, colour: str) -> None:
        self.disc(centre, radius, colour)
        self.line(centre, centre + 1.5 * radius * heading, INK)

    def grass(self, low: complex, high: complex, stripes: int) -> None:
        stride = (high - low).real / stripes
        for stripe in range(stripes):
            corner = low + stripe * stride
            self.box(corner, complex(corner.real + stride, high.imag), GRASS[stripe % 2])
        self.box(low, high, None, edge=True)

    def finish(self, caption: str, colour: str) -> np.ndarray:
        font = ImageFont.load_default(14 * OVERSAMPLING)
        self.draw.text((self.image.width / 2, 15 * OVERSAMPLING), caption, colour, font, "mm")
        return np.array(self.image.reduce(OVERSAMPLING))

    def _pixels(self, *points: complex) -> list[tuple[float, float]]:
        offsets = [(point - self.origin) * self.scale for point in points]
        return [(float(offset.real), float(-offset.imag)) for offset in offsets]


def draw_tennis(
    game: np.void,
    baseline: float,
    net_height: float,
    face: complex,
    racket_radius: float,
    ball_radius: float,
) -> np.ndarray:
    end = baseline
    canvas = Canvas(complex(-end - 1, -0.6), complex(end + 1, 5.7), 640, "#dcecf8")
    canvas.box(complex(-end - 1, -0.6), end + 1, GRASS[0])
    canvas.box(complex(-end, -0.2), end, "#c8643c")
    canvas.line(0, 1j * net_height, INK, 3)
    canvas.disc(1j * net_height, 0.06, WHITE)
    for agent, colour in enumerate((BLUE, ORANGE)):
        tip = 1j * face * racket_radius
        ends = [game["racket"][agent] + share * tip for share in (-1, 1, 1.5)]
        low, high, grip = (complex(-end.real, end.imag) if agent else end for end in ends)
        canvas.line(high, grip, INK, 3)
        canvas.line(low, high, colour, 7)
    ball, velocity = game["ball"], game["ball_velocity"]
    canvas.line(ball, ball - 0.06 * velocity, "#b9cfe0", 4)
    canvas.disc(ball, 1.3 * ball_radius, "#dff23a")
    return canvas.finish(f"step {game['steps']}    rally {game['rally']}", INK)


def draw_soccer(
    game: np.void,
    goal_line: float,
    touchline: float,
    box_depth: float,
    box_side: float,
    half_goal: float,
    player_radius: float,
    ball_radius: float,
) -> np.ndarray:
    corner = complex(goal_line, touchline)
    canvas = Canvas(-corner - (1.4 + 0.6j), corner + (1.4 + 1.1j), 640, SURROUND)
    canvas.grass(-corner, corner, 10)
    canvas.line(-1j * touchline, 1j * touchline, LINE)
    canvas.disc(0, 2, None, LINE)
    for sign in (-1, 1):
        box = complex(goal_line - box_depth, box_side)
        canvas.box(sign * box, sign * complex(goal_line, -box_side), None, edge=True)
        post = complex(goal_line, half_goal)
        canvas.box(sign * post, sign * (post.conjugate() + 1), NETTING, edge=True)
    for player, colour in enumerate((PALE_BLUE, BLUE, PALE_ORANGE, ORANGE)):
        heading = game["heading"][player]
        canvas.player(game["position"][player], heading, player_radius, colour)
    canvas.disc(game["ball"], ball_radius, WHITE)
    ours, theirs = (int(sign * game["ball"].real > goal_line) for sign in (1, -1))
    return canvas.finish(f"step {game['steps']}    blue {ours} : {theirs} orange", WHITE)


def draw_half_field(
    game: np.void,
    attackers: int,
    keeper: bool,
    depth: float,
    touchline: float,
    half_goal: float,
    keeper_reach: float,
) -> np.ndarray:
    low, high = complex(-depth, -touchline), 1j * touchline
    canvas = Canvas(low - (2 + 1.5j), high + (4 + 2.5j), 432, SURROUND)
    canvas.grass(low, high, 6)
    canvas.box(-10 - 12j, 12j, None, edge=True)
    canvas.box(-1j * half_goal, 2 + 1j * half_goal, NETTING, edge=True)
    if keeper:
        canvas.disc(game["keeper"], keeper_reach, ORANGE)
    for agent, colour in enumerate((BLUE, PALE_BLUE)[:attackers]):
        canvas.player(game["position"][agent], game["heading"][agent], 0.8, colour)
    canvas.disc(game["ball"], 0.45, WHITE)
    return canvas.finish(f"step {game['steps']}", WHITE)
