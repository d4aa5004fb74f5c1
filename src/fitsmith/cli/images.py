"""Folders of images, as the commands take them."""

from pathlib import Path


def labelled_images(folder: Path) -> tuple[list[Path], list[str]]:
    """Each image, and the name of its class's subfolder."""
    from fitsmith.vision.folders import class_folders

    return class_folders(folder)


def images_to_predict(path: Path) -> list[Path]:
    """One image, or those in a folder and below it, sorted."""
    from fitsmith.vision.folders import image_files

    return image_files(path)
