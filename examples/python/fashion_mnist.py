"""Trains a convolutional network on Fashion-MNIST."""

import argparse
from pathlib import Path

import ebbgrad
from ebbgrad import Tensor, nn
from ebbgrad.nn import functional as F

BATCH = 128


def load(folder: Path, part: str) -> tuple[Tensor, Tensor]:
    images = ebbgrad.io.load_idx(folder / f"{part}-images-idx3-ubyte.gz")
    labels = ebbgrad.io.load_idx(folder / f"{part}-labels-idx1-ubyte.gz")
    return images.unsqueeze(1), labels.long()


def train(arguments: argparse.Namespace) -> nn.Module:
    model = nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2),
        nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten(),
        nn.Linear(32 * 7 * 7, 128), nn.ReLU(), nn.Dropout(0.25), nn.Linear(128, 10),
    )  # fmt: skip
    optimizer = ebbgrad.optim.Adam(model.parameters(), lr=4e-3)

    images, labels = load(arguments.data, "train")
    for epoch in range(1, arguments.epochs + 1):
        order, losses = ebbgrad.randperm(len(images)), []
        for start in range(0, len(images), BATCH):
            batch = order[start : start + BATCH]
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images[batch] / 255), labels[batch])
            loss.backward()
            optimizer.step()
            losses.append(loss.item())
        optimizer.param_groups[0]["lr"] /= 2
        print(f"epoch {epoch}  loss {sum(losses) / len(losses):.3f}")

    images, labels = load(arguments.data, "t10k")
    model.eval()
    right = 0
    with ebbgrad.no_grad():
        for start in range(0, len(images), BATCH):
            guesses = model(images[start : start + BATCH] / 255).argmax(1)
            right += guesses.eq(labels[start : start + BATCH]).sum().item()
    print(f"test accuracy {100 * right / len(images):.1f}%")
    if arguments.export:
        program = ebbgrad.program.capture(lambda x: model(x / 255), images[:1], dynamic={0: [0]})
        program.save(arguments.export)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--budget", help="a cap on all tensors, the data too, such as 512M")
    parser.add_argument("--export", type=Path, help="save the network as a program, for ebb run")
    arguments = parser.parse_args()
    with ebbgrad.memory.budget(arguments.budget):
        train(arguments)
