"""Times `init`, an epoch of `train`, and `predict` on each kind of data, and on ten times as much.

The data is made up. Both sizes train with the config of the smaller, so only the data grows.
"""

import argparse
import datetime
import itertools
import math
import os
import random
import shutil
import struct
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

WORDS = ["".join(letters) for letters in itertools.product("bdgklm", "aeiou", repeat=3)]
ZIPF = list(itertools.accumulate(1 / rank for rank in range(1, len(WORDS) + 1)))
FIRST_DAY = datetime.datetime(2000, 1, 1)


def write_lines(path: Path, lines: Iterable[str]) -> None:
    with path.open("w") as file:
        file.writelines(f"{line}\n" for line in lines)


def write_png(path: Path, side: int, pixels: bytes) -> None:
    """A grey square."""
    rows = b"".join(b"\0" + pixels[at : at + side] for at in range(0, side * side, side))
    header = b"IHDR" + struct.pack(">IIBxxxx", side, side, 8)
    chunks = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in (header, b"IDAT" + zlib.compress(rows, 1), b"IEND")
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(chunks))


def sentence() -> str:
    return " ".join(random.choices(WORDS, cum_weights=ZIPF, k=20))


def table(folder: Path, rows: int) -> None:
    def row() -> str:
        day = FIRST_DAY + datetime.timedelta(days=random.randrange(3000))
        numbers = [random.gauss(0, 1) for _ in range(17)]
        cells = ",".join(f"{x:.3f}" for x in numbers)
        return f"{day:%F},t{random.randrange(300)},{cells},{random.gauss(sum(numbers), 1):.2f}"

    header = ",".join(["day", "town", *(f"x{i}" for i in range(17)), "y"])
    write_lines(folder / "data.csv", itertools.chain([header], (row() for _ in range(rows))))


def series(folder: Path, count: int) -> None:
    rows = (
        f"s{n},{random.gauss(math.sin(step / (3 + n % 2)), 1):.3f},c{n % 2}"
        for n in range(count)
        for step in range(100)
    )
    write_lines(folder / "data.csv", itertools.chain(["id,x,y"], rows))


def forecast(folder: Path, steps: int) -> None:
    rows = (
        f"{FIRST_DAY + datetime.timedelta(hours=n)},{random.gauss(math.sin(n / 4), 0.3):.3f}"
        for n in range(steps)
    )
    write_lines(folder / "data.csv", itertools.chain(["time,y"], rows))


def text_table(folder: Path, count: int) -> None:
    rows = (f"{sentence()},c{random.randrange(2)}" for _ in range(count))
    write_lines(folder / "data.csv", itertools.chain(["note,y"], rows))


def plain_text(folder: Path, characters: int) -> None:
    write_lines(folder / "data.txt", (sentence() for _ in range(characters // 140)))


def photos(folder: Path, count: int) -> None:
    for n in range(count):
        write_png(folder / f"photos/c{n % 10}/{n}.png", 28, random.randbytes(28 * 28))


def image_table(folder: Path, count: int) -> None:
    photos(folder, count)
    rows = (f"{n}.png,{random.randrange(2)},{random.randrange(2)}" for n in range(count))
    write_lines(folder / "data.csv", itertools.chain(["file,a,b"], rows))


def masks(folder: Path, count: int) -> None:
    for n in range(count):
        pixels = random.randbytes(64 * 64)
        write_png(folder / f"photos/{n}.png", 64, pixels)
        write_png(folder / f"masks/{n}.png", 64, bytes(level // 64 for level in pixels))


@dataclass
class Kind:
    name: str
    write: Callable[[Path, int], None]
    usual_size: int
    init: str
    predict: str = "data.csv --out out.csv"


KINDS = (
    Kind("rows of a table of 20 columns", table, 50_000, "data.csv --label y"),
    Kind("series of 100 steps", series, 1_000, "data.csv --label y --sequence id"),
    Kind("steps of a forecast", forecast, 10_000, "data.csv --label y --forecast 24"),
    Kind("texts of 20 words", text_table, 10_000, "data.csv --label y --text note"),
    Kind("characters of plain text", plain_text, 300_000, "data.txt", ""),
    Kind("photos of 28x28", photos, 5_000, "photos", "photos --out out.csv"),
    Kind("photos in a table", image_table, 5_000, "data.csv --images photos --label a b"),
    Kind("masks of 64x64", masks, 300, "photos --masks masks", "photos --out out/"),
)


def cost_of(command: Sequence[str], folder: Path) -> str:
    with (folder / "log").open("w+") as log:
        start = time.perf_counter()
        with subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        seconds = time.perf_counter() - start
        if process.returncode != 0:
            log.seek(0)
            raise SystemExit(f"{' '.join(command)} failed:\n{log.read()}")
    return f"{seconds:.1f} s, {usage.ru_maxrss / 1024:.0f} MiB"


def measure(lamina: str, kind: Kind, root: Path) -> None:
    train = "train c.json --out run --set training.epochs=1 --set training.members=1"
    config = root / "c.json"
    for size in (kind.usual_size, 10 * kind.usual_size):
        folder = root / str(size)
        folder.mkdir()
        kind.write(folder, size)
        costs = [cost_of([lamina, "init", *kind.init.split(), "--out", "c.json"], folder)]
        if config.exists():
            shutil.copy(config, folder)
        else:
            shutil.copy(folder / "c.json", config)
        costs.append(cost_of([lamina, *train.split()], folder))
        predict = [lamina, "predict", "run/model.safetensors", *kind.predict.split()]
        costs.append(cost_of(predict, folder) if kind.predict else "")
        name = kind.name if size == kind.usual_size else ""
        print("|", " | ".join([name, f"{size:,}", *costs]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lamina", type=Path, default="build/lamina", help="the program")
    parser.add_argument("--only", default="", help="the kinds whose names hold this")
    options = parser.parse_args()
    random.seed(0)
    print("| data | how many | `init` | an epoch of `train` | `predict` |\n|---|---|---|---|---|")
    for kind in KINDS:
        if options.only in kind.name:
            with tempfile.TemporaryDirectory() as root:
                measure(str(options.lamina.resolve()), kind, Path(root))


if __name__ == "__main__":
    main()
