import json
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

import lamina

MODEL = "run/model.safetensors"


def test_train_writes_the_programs_files(job, program):
    expected = json.loads(program("train", "job.json", "--out", "run", "--json"))
    files = {
        name: Path("run", name).read_bytes() for name in ("model.safetensors", "metrics.jsonl")
    }
    for out, config in (("of_file", Path("job.json")), ("of_dict", job)):
        assert lamina.train(config, out=out)["score"] == expected["score"]
        assert Path(out, "model.safetensors").read_bytes() == files["model.safetensors"]
    assert lamina.train(job, "more", overrides={"training.epochs": 4})["epochs"] == 4


def test_the_package_has_the_program(job, program):
    command = [sys.executable, "-m", "lamina", "train", "job.json", "--out"]
    subprocess.run([*command, "own"], check=True, capture_output=True)
    program("train", "job.json", "--out", "run")
    assert Path("own/model.safetensors").read_bytes() == Path(MODEL).read_bytes()
    assert subprocess.run(command, capture_output=True).returncode == 2


def test_validate_and_convert(job, net, x, program):
    report = lamina.validate("job.json", layers=["conv2d"])
    expected = json.loads(program("validate", "job.json", "--layers", "conv2d", "--json"))
    assert report["passed"]
    assert report["cases"] == expected["cases"]
    assert "PASSED" in str(net.validate(workspace="none", batch_size=4))

    net.save("net.safetensors")
    lamina.convert("net.safetensors", "net.onnx")
    lamina.convert("net.onnx", "back.safetensors")
    assert np.allclose(lamina.load("back.safetensors").output(x), net.output(x), atol=1e-6)
    with pytest.raises(lamina.InputError, match="dtype"):
        lamina.convert("net.safetensors", "half.safetensors", dtype="half")


def test_photos(program):
    random = np.random.default_rng(0)
    for number in range(24):
        Path("photos", "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        pixels = random.integers(0, 128, (20, 24, 3), np.uint8) + np.uint8(number % 2 * 100)
        Image.fromarray(pixels).save(f"photos/{'ab'[number % 2]}/{number}.png")
    findings = lamina.init("photos", "photos.json", overrides={"training.epochs": 1})
    program("init", "photos", "--out", "theirs.json", "--set", "training.epochs=1")
    assert Path("photos.json").read_text() == Path("theirs.json").read_text()
    assert findings["config"] == "photos.json"
    assert findings["classes"] == ["a", "b"]

    model = lamina.load(lamina.train(findings, "run")["model"])
    expected = model.predict(Path("photos/b/23.png"))
    image = Image.open("photos/b/23.png")
    assert np.array_equal(model.predict(image), expected)
    assert np.array_equal(model.predict_pixels(pixels), expected)
    assert np.array_equal(model.predict_pixels([pixels[..., ::-1]], order="bgr"), expected)
    assert np.array_equal(model.predict_pixels(image, order="bgr"), expected)
    assert np.array_equal(
        model.predict(image, layer=0), model.predict(iter([image.filename]), layer=0)
    )
    turned = Image.Exif()
    turned[0x0112] = 6
    image.save("turned.jpg", exif=turned, quality=100)
    image.save("keyed.png", transparency=image.getpixel((0, 0)))
    for name in ("turned.jpg", "keyed.png"):
        assert np.allclose(model.predict(Image.open(name)), model.predict(name), atol=1e-5)
    palette = image.quantize(16)
    assert np.array_equal(model.predict(palette), model.predict(palette.convert("RGB")))
    assert model.predict_files("photos") == json.loads(
        program("predict", MODEL, "photos", "--json")
    )
    assert model.evaluate("photos") == json.loads(program("eval", MODEL, "photos", "--json"))

    lamina.train("photos.json", "scaled", overrides={"data.images.mean": [0.5, 0.5, 0.5]})
    model = lamina.load("scaled/model.safetensors")
    with pytest.warns(lamina.LaminaWarning, match="normalised") as heard:
        model.output(np.zeros([1, *model.config["input"]], np.uint8))
    assert heard[0].filename == __file__


def test_a_model_of_a_csv_takes_frames_and_rows(program):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"area": random.uniform(20, 90, 60), "lift": random.choice(["Yes", "No"], 60)}
    )
    table["price"] = 10 * table.area + 50 * (table.lift == "Yes")
    table.to_csv("flats.csv", index=False)
    program("init", "flats.csv", "--out", "flats.json", "--set", "training.epochs=2")
    program("train", "flats.json", "--out", "run")
    model = lamina.load(MODEL)
    expected = model.predict("flats.csv")
    assert model.columns == ["area", "lift"]
    typed = table.assign(lift=table.lift == "Yes")
    for form in (table[["lift", "area"]], typed, typed.to_dict("list"), typed.to_dict("records")):
        assert np.array_equal(model.predict(form), expected)
    assert np.array_equal(model.predict(table.assign(lift=typed.lift.astype(int))), expected)
    for row in (table.iloc[3], table.iloc[3].to_dict()):
        assert np.array_equal(model.predict(row), expected[3:4])
    for use in (model.output, lambda x: model.fit(x, table.price)):
        with pytest.raises(lamina.InputError, match="encodes a table's columns itself"):
            use(typed[["area", "lift"]])
    with pytest.warns(lamina.LaminaWarning, match="already encoded"):
        model.output(np.zeros([1, *model.config["input"]]))
    assert model.evaluate(typed) == model.evaluate("flats.csv")
    with pytest.warns(lamina.LaminaWarning, match='"Maybe" at row 1, column "lift"'):
        model.predict({"area": [30, 40], "lift": ["Yes", "Maybe"]})
    with pytest.raises(lamina.InputError, match="has 1 values"):
        model.predict({"area": [30, 40], "lift": ["Yes"]})


def test_text(program):
    Path("words.txt").write_text("the cat sat on the mat, and the dog did not.\n" * 60)
    config = lamina.init("words.txt", overrides={"training.epochs": 1})["config"]
    model = lamina.load(lamina.train(config, "run")["model"])
    expected = json.loads(program("generate", MODEL, "--prompt", "the", "--length", "20", "--json"))
    assert model.generate("the", length=20) == expected["text"]


def test_the_manuals_examples():
    page = Path(__file__).parents[3].joinpath("docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert len(examples) == 3
    exec("".join(examples), {})
