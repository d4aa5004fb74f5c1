"""The files of a pretrained backbone."""

from fitsmith.runtime.downloads import ModelDownload

DEFAULT_BACKBONES = ("facebook/dinov2-small",)
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"


class Download(ModelDownload):
    extra = "vision"

    def collect(self) -> None:
        self.require(CONFIG)
        self.find(PREPROCESSOR)
        self.require(WEIGHTS)
