"""Finding the images in a folder, among whatever else is there."""

import os
import warnings
from pathlib import Path

from fitsmith.data.images.formats import FORMATS, SUFFIXES
from fitsmith.data.words import listing
from fitsmith.runtime.printing import counted

_LITTER = ("__MACOSX", "@eaDir")
_SPLITS = {"train", "training", "test", "testing", "val", "valid", "validation"}


def image_files(path: Path) -> list[Path]:
    """The file itself, or the images in the folder and below it, sorted."""
    if not path.exists():
        raise FileNotFoundError(f"There is no image or folder {path}.")
    if not path.is_dir():
        return [path]
    if not (found := sorted(_below(path, frozenset()))):
        raise ValueError(f"{path} holds no images. The formats are {', '.join(FORMATS)}.")
    return found


def class_folders(folder: Path) -> tuple[list[Path], list[str]]:
    """The images, and for each the name of the subfolder that it is under."""
    places = {path: path.relative_to(folder).parts for path in image_files(folder)}
    labels = {path: parts[0] for path, parts in places.items() if len(parts) > 1}
    if not labels:
        raise ValueError(
            f"{folder} must be a folder with a subfolder of images for each class, "
            "such as pets/cat and pets/dog."
        )
    names = sorted(set(labels.values()))
    if {name.lower() for name in names} <= _SPLITS and any(len(p) > 2 for p in places.values()):
        raise ValueError(
            f"The subfolders of {folder}, {listing(names)}, are splits and not classes. "
            "Give the one that holds the classes."
        )
    if loose := [path.name for path in places if path not in labels]:
        warnings.warn(
            f"Left out {counted(len(loose), 'image')} in no class's subfolder: {listing(loose)}.",
            stacklevel=2,
        )
    return list(labels), list(labels.values())


def _below(folder: Path, above: frozenset[Path]) -> list[Path]:
    """Links are followed, except back to a folder `above`."""
    if (real := folder.resolve()) in above:
        return []
    found = []
    for entry in list(os.scandir(folder)):
        if entry.name.startswith(".") or entry.name in _LITTER:
            continue
        if entry.is_dir():
            found += _below(folder / entry.name, above | {real})
        elif entry.name.lower().endswith(SUFFIXES):
            found.append(folder / entry.name)
    return found
