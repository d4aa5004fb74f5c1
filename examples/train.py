"""A small training script to tune: a neural network that learns a noisy sine wave."""

import argparse

import numpy as np


def train(lr, width, epochs=27):
    """Returns the mean squared error on held-out points."""
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (400, 1))
    y = np.sin(2 * x) + rng.normal(0, 0.1, x.shape)
    w1, b1, w2 = rng.normal(size=(1, width)), rng.normal(size=width), np.zeros((width, 1))
    for _ in range(epochs):
        for batch in np.split(rng.permutation(300), 15):
            hidden = np.tanh(x[batch] @ w1 + b1)
            error = np.clip(hidden @ w2 - y[batch], -1, 1) / len(batch)
            hidden_error = error @ w2.T * (1 - hidden**2)
            w2 -= lr * hidden.T @ error
            w1 -= lr * x[batch].T @ hidden_error
            b1 -= lr * hidden_error.sum(axis=0)
    return float(np.mean((np.tanh(x[300:] @ w1 + b1) @ w2 - y[300:]) ** 2))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--lr", type=float, default=0.01)
    parser.add_argument("--width", type=int, default=16)
    parser.add_argument("--epochs", type=int, default=27)
    print(f"val_loss: {train(**vars(parser.parse_args())):.4f}")
