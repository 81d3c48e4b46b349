"""A board of square cells, on which every game draws itself."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont

# Okabe and Ito's colours, which stay distinct for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
HIGHLIGHT = "#FFE9A8"
_MARGIN, _CAPTION, _EXTENT = 12, 28, 336


class Board:
    """Cells are addressed as (row, column) from the top left."""

    def __init__(self, rows: int, columns: int, caption: str) -> None:
        self._cell = min(max(_EXTENT // max(rows, columns), 8), 84)
        width = max(columns * self._cell, _EXTENT) + 2 * _MARGIN
        self._left = (width - columns * self._cell) // 2
        height = rows * self._cell + _CAPTION + 2 * _MARGIN
        self._image = Image.new("RGB", (width, height), "white")
        self._draw = ImageDraw.Draw(self._image)
        self._draw.text((_MARGIN, _MARGIN), caption, "black", ImageFont.load_default(15))
        self._font = ImageFont.load_default(max(self._cell // 3, 6))
        for row, column in np.ndindex(rows, columns):
            self.fill(row, column, "#F7F7F7")

    def fill(self, row: int, column: int, colour: str) -> None:
        self._draw.rectangle(self._box(row, column, 0.0), colour, outline="#BBBBBB")

    def disc(self, row: int, column: int, colour: str, inset: float = 0.2) -> None:
        self._draw.ellipse(self._box(row, column, inset), colour)

    def frame(self, row: int, column: int, colour: str) -> None:
        width = max(self._cell // 16, 1)
        self._draw.rectangle(self._box(row, column, 0.07), outline=colour, width=width)

    def write(self, row: int, column: int, text: str) -> None:
        self._draw.text(self._box(row, column, 0.5)[:2], text, "black", self._font, anchor="mm")

    def pixels(self) -> np.ndarray:
        """uint8 [height, width, 3]."""
        return np.array(self._image)

    def _box(self, row: int, column: int, inset: float) -> tuple[float, float, float, float]:
        x, y = self._left + int(column) * self._cell, _MARGIN + _CAPTION + int(row) * self._cell
        near, far = inset * self._cell, (1 - inset) * self._cell
        return x + near, y + near, x + far, y + far
