"""Draws stand-ins for photos: `photos/` with three classes, `photos.csv` and `new_photos/`."""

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
    return round(np.mean(colour))


lines = ["path,brightness"]
for shape in ("ellipse", "line", "rectangle"):
    for number in range(50):
        path = f"photos/{shape}/{number}.png"
        lines.append(f"{path},{save_picture(shape, Path(path))}")
    save_picture(shape, Path("new_photos", f"{shape}.png"))
Path("photos.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
