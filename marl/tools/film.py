"""Frames into a captioned GIF of bounded size."""

import io
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

MAX_FRAMES = 1000
MAX_SIDE, MIN_WIDTH, CAPTION_HEIGHT = 720, 320, 24  # pixels
LAST_FRAME_MS = 1200


@dataclass
class _Frame:
    episode: int
    step: int
    size: tuple[int, int]
    pixels: bytes  # compressed, since an episode may have thousands of steps
    last: bool = False
    scene: Any = None


class Film:
    """Keeps every step until there are too many, and then every second, fourth and so on."""

    def __init__(self) -> None:
        self.frames: list[_Frame] = []
        self.stride = 1

    def wants(self, step: int) -> bool:
        return step % self.stride == 0

    def add(
        self, picture: np.ndarray, episode: int, step: int, last: bool = False, scene: Any = None
    ) -> None:
        """Add uint8 [height, width, 3]. It replaces frames of its episode from `step` on.

        `scene` is kept with the frame, and dropped with it.
        """
        while self.frames and (self.frames[-1].episode, self.frames[-1].step) >= (episode, step):
            self.frames.pop()
        image = Image.fromarray(picture)
        zoom = MIN_WIDTH // max(image.size)
        if zoom > 1:
            image = image.resize(
                (image.width * zoom, image.height * zoom), Image.Resampling.NEAREST
            )
        image.thumbnail((MAX_SIDE, MAX_SIDE))
        self.frames.append(
            _Frame(episode, step, image.size, zlib.compress(image.tobytes(), 1), last, scene)
        )
        if len(self.frames) > MAX_FRAMES:
            self.stride *= 2
            self.frames = [frame for frame in self.frames if frame.last or self.wants(frame.step)]

    def gif(self, caption: Callable[[int, int], tuple[str, str]], fps: float) -> bytes:
        """`caption(episode, step)` gives the left and right texts under a frame."""
        pictures = self._captioned(caption)
        durations = [LAST_FRAME_MS if frame.last else round(1000 / fps) for frame in self.frames]
        buffer = io.BytesIO()
        next(pictures).save(
            buffer, "GIF", save_all=True, append_images=pictures, duration=durations, loop=0
        )
        return buffer.getvalue()

    def _captioned(self, caption: Callable[[int, int], tuple[str, str]]) -> Iterator[Image.Image]:
        width = max(MIN_WIDTH, *(frame.size[0] for frame in self.frames))
        height = max(frame.size[1] for frame in self.frames)
        font = ImageFont.load_default(13)
        for frame in self.frames:
            canvas = Image.new("RGB", (width, height + CAPTION_HEIGHT), (24, 26, 32))
            picture = Image.frombytes("RGB", frame.size, zlib.decompress(frame.pixels))
            canvas.paste(picture, ((width - picture.width) // 2, 0))
            left, right = caption(frame.episode, frame.step)
            pen, middle = ImageDraw.Draw(canvas), height + CAPTION_HEIGHT // 2
            pen.text((8, middle), left, (225, 228, 235), font, anchor="lm")
            pen.text((width - 8, middle), right, (225, 228, 235), font, anchor="rm")
            yield canvas.quantize(255, Image.Quantize.FASTOCTREE, dither=Image.Dither.NONE)
