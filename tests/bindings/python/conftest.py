import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import lamina


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def program():
    """Runs the program that the build made, which shares no library with the package."""

    def run(*arguments):
        path = Path(os.environ["LAMINA_BUILD_DIR"], "lamina")
        return subprocess.run([path, *arguments], check=True, capture_output=True, text=True).stdout

    return run


@pytest.fixture
def python():
    """Runs code in a process of its own."""

    def run(code, **options):
        command = [sys.executable, "-c", code]
        return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)

    return run


@pytest.fixture
def section():
    return {
        "seed": 5,
        "input": [2, 6, 6],
        "updater": {"type": "adam", "learning_rate": 0.01},
        "layers": [
            {"type": "conv2d", "n_out": 4, "kernel": 3},
            {"type": "batch_norm", "activation": "relu"},
            {"type": "dropout", "rate": 0.1},
            {"type": "output", "n_out": 3},
        ],
    }


@pytest.fixture
def net(section):
    return lamina.Network(section)


@pytest.fixture
def x():
    return np.random.default_rng(0).random((50, 2, 6, 6), np.float32)


@pytest.fixture
def y(x):
    return x[:, 0, 0, :3].argmax(axis=1)


@pytest.fixture
def job(section, x, y):
    np.save("x.npy", x)
    np.save("y.npy", y)
    config = {
        "network": section,
        "data": {"train": {"type": "npy", "features": "x.npy", "labels": "y.npy"}},
        "training": {"epochs": 3, "batch_size": 16},
    }
    Path("job.json").write_text(json.dumps(config))
    return config
