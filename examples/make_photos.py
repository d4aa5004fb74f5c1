"""Draws a stand-in for a folder of photos: `photos/`, with three classes, and `new_photos/`."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

rng = np.random.default_rng(0)


def save_picture(shape, path):
    picture = Image.fromarray(rng.integers(0, 60, (16, 16, 3), dtype=np.uint8))
    x, y = rng.integers(0, 5, size=2)
    colour = tuple(rng.integers(120, 256, size=3))
    getattr(ImageDraw.Draw(picture), shape)([x, y, x + 11, y + 11], fill=colour)
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path)


for shape in ("ellipse", "line", "rectangle"):
    for number in range(50):
        save_picture(shape, Path("photos", shape, f"{number}.png"))
    save_picture(shape, Path("new_photos", f"{shape}.png"))
