"""The files of a pretrained backbone."""

from fitsmith.runtime.downloads import ModelDownload

DEFAULT_BACKBONES = ("facebook/dinov2-small", "timm/vit_small_patch16_224.augreg_in21k_ft_in1k")
CONFIG, PREPROCESSOR, WEIGHTS = "config.json", "preprocessor_config.json", "model.safetensors"


class Download(ModelDownload):
    extra = "vision"

    def collect(self) -> None:
        if b'"architecture"' not in self.require(CONFIG).read_bytes():
            self.find(PREPROCESSOR)  # timm's own configuration holds the normalisation
        self.require(WEIGHTS)
