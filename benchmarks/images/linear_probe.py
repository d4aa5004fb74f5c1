"""The yardstick for pretrained networks: frozen DINOv2-small and a logistic regression."""

import io
import time
from typing import Any, Self

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

from fitsmith.vision.hardware import fast_precision

SIDE, BATCH, FITTING_SHARE = 168, 16, 0.02
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


class LinearProbe:
    """On the class token and the mean patch of as many images as there is time for."""

    def fit(self, images: np.ndarray, labels: np.ndarray, deadline: float) -> Self:
        self.backbone = AutoModel.from_pretrained("facebook/dinov2-small").eval()
        deadline -= FITTING_SHARE * (deadline - time.perf_counter())
        order, found = np.random.default_rng(0).permutation(len(labels)), []
        for start in range(0, len(order), BATCH):
            found.extend(self.features(images[order[start : start + BATCH]]))
            if time.perf_counter() > deadline:
                break
        self.head = make_pipeline(StandardScaler(), LogisticRegression(C=0.01, max_iter=1000))
        self.head.fit(found, labels[order[: len(found)]])
        self.n_images = len(found)
        return self

    def predict(self, images: np.ndarray) -> np.ndarray:
        batches = (images[start : start + BATCH] for start in range(0, len(images), BATCH))
        return self.head.predict(np.concatenate([self.features(batch) for batch in batches]))

    @torch.no_grad()
    def features(self, images: np.ndarray) -> np.ndarray:
        pixels = (np.float32([resized(image) for image in images]) / 255 - MEAN) / DEVIATION
        with fast_precision(torch.device("cpu")):
            tokens = self.backbone(torch.from_numpy(pixels).permute(0, 3, 1, 2)).last_hidden_state
        return torch.cat([tokens[:, 0], tokens[:, 1:].mean(1)], 1).float().numpy()


def resized(given: Any) -> np.ndarray:
    image = Image.open(io.BytesIO(given)) if isinstance(given, bytes) else Image.fromarray(given)
    return np.asarray(image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BICUBIC))
