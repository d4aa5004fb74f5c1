"""Tunes a small PyTorch network on scikit-learn's digits, and prunes the trials that cannot win."""

import torch
from sklearn.datasets import load_digits
from torch import nn

import fitsmith as fs

EPOCHS, GOOD_ENOUGH = 20, 0.99
SPACE = {
    "width": fs.Int(16, 256, log=True),
    "dropout": fs.Float(0, 0.5),
    "optimizer(choice)": {
        "Adam": {"lr": fs.Float(1e-4, 0.1, log=True)},
        "SGD": {"lr": fs.Float(1e-3, 1, log=True), "momentum": fs.Float(0, 0.95)},
    },
}

images, digits = load_digits(return_X_y=True)
X, y = torch.tensor(images / 16, dtype=torch.float32), torch.tensor(digits)
X_train, y_train, X_valid, y_valid = X[::2], y[::2], X[1::2], y[1::2]


def accuracy(config, trial):
    torch.manual_seed(0)
    width = config["width"]
    model = nn.Sequential(
        nn.Linear(64, width), nn.ReLU(), nn.Dropout(config["dropout"]), nn.Linear(width, 10)
    )
    ((name, settings),) = config["optimizer"].items()
    optimizer = getattr(torch.optim, name)(model.parameters(), **settings)
    trial.set_info("weights", sum(weight.numel() for weight in model.parameters()))
    for epoch in range(1, EPOCHS + 1):
        model.train()
        for batch in torch.randperm(len(X_train)).split(64):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(X_train[batch]), y_train[batch]).backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            score = (model(X_valid).argmax(dim=1) == y_valid).float().mean()
        trial.report(score, epoch)
        if trial.should_prune():
            raise fs.Pruned
    torch.save(model.state_dict(), trial.folder / "weights.pt")
    return score


def stop_when_good_enough(study, trial):
    if trial.loss >= GOOD_ENOUGH:  # a pruned trial's is NaN
        study.stop()


if __name__ == "__main__":
    study = fs.fmin(accuracy, SPACE, n_trials=30, maximize=True, callbacks=stop_when_good_enough)
    weights = torch.load(study.best_trial.folder / "weights.pt")
    print(study.best_config, study.best_trial.info, list(weights))
    study.report("pytorch.html")
