"""Writes invented data for the tutorial into a folder: a table of fruit, and pictures of shapes."""

import csv
import random
import struct
import sys
import zlib
from pathlib import Path

# The mean weight in grams, the mean width in centimetres, and the colours.
FRUIT = {
    "apple": (170, 7.6, ("red", "green", "yellow")),
    "lemon": (110, 5.6, ("yellow", "green")),
    "plum": (65, 4.8, ("red", "purple", "yellow")),
}
SHAPES = ("cross", "disc", "ring")


def write_table(path: Path, kinds: list[str], columns: int) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["weight", "width", "colour", "fruit"][:columns])
        for kind in kinds:
            weight, width, colours = FRUIT[kind]
            sizes = round(weight * random.gauss(1, 0.12)), round(width * random.gauss(1, 0.06), 1)
            writer.writerow([*sizes, random.choice(colours), kind][:columns])


def write_png(path: Path, rows: list[bytes]) -> None:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = struct.pack(">IIBBBBB", len(rows[0]) // 3, len(rows), 8, 2, 0, 0, 0)  # 8-bit RGB
    pixels = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = b"IHDR" + header, b"IDAT" + pixels, b"IEND"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def draw(shape: str) -> list[bytes]:
    side, radius = random.randint(32, 48), random.uniform(0.2, 0.35)
    left, top = random.uniform(0.35, 0.65), random.uniform(0.35, 0.65)
    ink = bytes(random.randrange(160) for _ in range(3))

    def pixel(column: int, row: int) -> bytes:
        x, y = abs(column / side - left) / radius, abs(row / side - top) / radius
        if shape == "cross":
            inside = max(x, y) < 1 and min(x, y) < 0.25
        else:
            inside = (0.4 if shape == "ring" else 0) <= x * x + y * y < 1
        return ink if inside else b"\xff\xff\xff"

    return [b"".join(pixel(column, row) for column in range(side)) for row in range(side)]


def main() -> None:
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: sample_data.py FOLDER")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    random.seed(0)
    write_table(folder / "fruit.csv", random.choices(list(FRUIT), k=300), columns=4)
    write_table(folder / "new.csv", list(FRUIT), columns=3)
    for shape in SHAPES:
        for number in range(50):
            write_png(folder / "shapes" / shape / f"{number:02}.png", draw(shape))
        write_png(folder / f"new-{shape}.png", draw(shape))


if __name__ == "__main__":
    main()
