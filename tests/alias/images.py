"""Trains a torchvision model from an ImageFolder, with transforms and two workers, to tell reddish
images from bluish ones. It prints each epoch's loss as JSON.

    python [-m ebbgrad] images.py FOLDER
"""

import json
import sys
from pathlib import Path

import numpy as np
import torch
import torchvision
from PIL import Image
from torchvision import transforms


def main(folder):
    random = np.random.RandomState(0)
    for label, tint in {"red": (100, 0, 0), "blue": (0, 0, 100)}.items():
        Path(folder, label).mkdir(parents=True)
        for number in range(8):
            pixels = random.randint(0, 150, (40, 48, 3)) + tint
            Image.fromarray(pixels.astype(np.uint8)).save(Path(folder, label, f"{number}.png"))
    torch.manual_seed(0)
    steps = [transforms.RandomResizedCrop(32), transforms.RandomHorizontalFlip()]
    steps += [transforms.ToTensor(), transforms.Normalize([0.5] * 3, [0.25] * 3)]
    data = torchvision.datasets.ImageFolder(folder, transforms.Compose(steps))
    loader = torch.utils.data.DataLoader(data, 8, shuffle=True, num_workers=2, pin_memory=True)
    model = torchvision.models.resnet18(num_classes=2)
    optimizer = torch.optim.SGD(model.parameters(), 2e-3, momentum=0.5)
    losses = []
    for _ in range(6):
        losses.append(0)
        for images, labels in loader:
            loss = torch.nn.functional.cross_entropy(model(images), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses[-1] += loss.item() / len(loader)
    print(json.dumps(losses))


if __name__ == "__main__":
    main(*sys.argv[1:])
