import copy
import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import lamina
from lamina import layers, schedules, updaters


def test_fit_gives_the_bits_of_the_program(net, x, y, job, program):
    program("train", "job.json", "--out", "run")
    program("predict", "run/model.safetensors", "x.npy", "--out", "p.npy")
    result = net.fit(x, y, epochs=3, batch_size=16)
    assert [epoch["epoch"] for epoch in result["history"]] == [0, 1, 2]
    trained = lamina.load("run/model.safetensors")
    for name, values in trained.parameters.items():
        assert np.array_equal(net.parameters[name], values)
    assert np.array_equal(net.output(x), np.load("p.npy"))
    assert np.array_equal(net.predict("x.npy"), np.load("p.npy"))
    evaluation = net.evaluate(x, y)
    assert evaluation == json.loads(program("eval", "run/model.safetensors", "job.json", "--json"))
    assert f"{evaluation}\n" == program("eval", "run/model.safetensors", "job.json")


def test_classes_describe_what_a_dict_does(net):
    typed = lamina.Network(
        [
            layers.Conv2D(4, 3),
            layers.BatchNorm(activation="relu"),
            layers.Dropout(rate=0.1),
            layers.Output(n_out=np.int64(3)),
        ],
        input=(2, 6, 6),
        updater=updaters.Adam(learning_rate=0.01),
        seed=5,
    )
    assert typed.to_bytes() == net.to_bytes()
    rate = updaters.Sgd(learning_rate=schedules.Cosine(0.1, length=4)).to_dict()["learning_rate"]
    assert rate == {"type": "cosine", "initial": 0.1, "length": 4}


def test_every_layer_of_the_schema_has_a_class():
    forms = lamina.schema()["properties"]["network"]["properties"]["layers"]["items"]["allOf"]
    expected = {
        f["then"]["properties"]["type"]["const"]: set(f["then"]["properties"]) for f in forms
    }
    found = {kind.type: set(kind.__annotations__) - {"_"} for kind in layers.Layer.__subclasses__()}
    assert found == expected


class OnlyDLPack:
    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def read_only(array):
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def unaligned(array):
    return np.frombuffer(b"." + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        lambda a: np.repeat(a, 2, axis=0)[::2],
        lambda a: a[::-1].copy()[::-1],
        lambda a: a.astype(a.dtype.newbyteorder()),
        lambda a: a.astype(np.float64),
        lambda a: a.tolist(),
        read_only,
        unaligned,
        OnlyDLPack,
    ],
)
def test_any_form_of_an_array_gives_the_same_bits(net, x, y, form):
    other = net.copy()
    net.fit(x, y)
    other.fit(form(x), form(y))
    assert np.array_equal(other.output(form(x)), net.output(x))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint16, np.int32, np.uint64, np.float16])
def test_only_bytes_are_scaled(net, x, dtype):
    ones = x > 0.5
    assert np.array_equal(net.output(ones.astype(dtype)), net.output(ones.astype(np.float32)))
    assert np.array_equal(net.output(ones * np.uint8(255)), net.output(ones.astype(np.float32)))


@pytest.mark.parametrize("form", [np.asarray, read_only, OnlyDLPack])
def test_arrays_are_not_copied(net, form):
    many = form(np.zeros((20_000, 2, 6, 6), np.float32))
    tracemalloc.start()
    net.output(many)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200_000


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda x, y: (x[:, :1], y), lamina.InputError, r"\[50, 1, 6, 6\]"),
        (lambda x, y: (x.transpose(0, 2, 3, 1), y), lamina.InputError, r"\[50, 6, 6, 2\]"),
        (lambda x, y: (x, y[1:]), ValueError, "one label for each example"),
        (lambda x, y: (x, np.append(y[1:], 3)), ValueError, "example 49"),
        (lambda x, y: (x[:0], y[:0]), ValueError, "no example"),
        (lambda x, y: (x.astype(object), y), TypeError, "features: expected numbers"),
        (lambda x, y: (x.astype(complex), y), TypeError, "complex"),
        (lambda x, y: (x, y.astype(str)), TypeError, "number the classes"),
        (lambda x, y: (np.ma.masked_less(x, 0.1), y), ValueError, "masked"),
        (lambda x, y: (np.where(x > 0.999, np.nan, x), y), ValueError, "NaN"),
        (lambda x, y: (x, None), ValueError, "no labels"),
    ],
)
def test_bad_data_changes_nothing(net, x, y, spoil, error, message):
    before = net.to_bytes()
    with pytest.raises(error, match=message):
        net.fit(*spoil(x, y), batch_size=4, shuffle=False)
    assert net.to_bytes() == before


def test_fit_tells_of_what_no_step_would(net, x, y):
    with pytest.warns(lamina.LaminaWarning, match="bytes of 0 and 1"):
        net.fit((x > 0.5).astype(np.uint8), y)
    wild = lamina.Network([layers.Output(3)], input=[72], updater=updaters.Sgd(learning_rate=1e38))
    with pytest.raises(lamina.DivergenceError, match="last step"):
        wild.fit(1e4 * x.reshape(50, 72), y, batch_size=50)


def test_a_frame_of_numbers_is_an_array():
    frame = pd.DataFrame({"a": [0.5, 2], "b": [True, False], "c": pd.array([3, 4], "Int64")})
    net = lamina.Network([layers.Output(2)], input=[3])
    assert np.array_equal(net.output(frame), net.output([[0.5, 1, 3], [2, 0, 4]]))


def test_errors_carry_the_librarys_messages(section, net, x, y):
    section["layers"][0]["kernal"] = 3
    with pytest.raises(lamina.InputError, match=r'network.layers\[0\].*did you mean "kernel"'):
        lamina.Network(section)
    with pytest.raises(lamina.InputError, match="missing.safetensors"):
        lamina.load("missing.safetensors")
    with pytest.raises(lamina.InputError, match="zero byte"):
        net.save("model\0.safetensors")
    with pytest.raises(lamina.DivergenceError):
        net.fit_batch(x * np.inf, y)


@pytest.mark.parametrize(
    "duplicate", [lambda net: pickle.loads(pickle.dumps(net)), copy.copy, copy.deepcopy]
)
def test_a_copy_goes_on_with_the_same_bits(section, x, y, duplicate):
    net = lamina.Network(section, runtime={"threads": 1, "precision": "bfloat16"})
    net.class_names = ["a", "b", "ç"]
    net.fit(x, y)
    other = duplicate(net)
    assert (other.runtime, other.class_names) == (net.runtime, net.class_names)
    net.fit(x, y)
    assert other.epoch == 1
    other.fit(x, y)
    assert other.to_bytes() == net.to_bytes()


def test_outputs_outlive_their_network(section, x):
    outputs = lamina.Network(section).output(x)[3:]
    lamina.Network(section).output(1 - x)
    assert np.array_equal(outputs, lamina.Network(section).output(x[3:]))


def test_parameters_are_read_and_set(net, x):
    with pytest.raises(ValueError, match="read-only"):
        net.parameters["3.bias"][0] = 1
    net.parameters["3.weight"] = np.zeros((3, 64))
    net.parameters["3.bias"] = [0, 50, 0]
    assert net.top_classes(net.output(x[:1])) == [[{"id": 1, "name": "1", "probability": 1}]]
    assert net.output(x, layer="0").shape == (50, 4, 4, 4)


def test_sequences_take_lengths_and_weights():
    net = lamina.Network([layers.GRU(4, keep="last"), layers.Output(2)], input=[1, 5])
    x = np.array([[[1, 2, np.nan, np.nan, np.nan]], [[1, 2, 3, 4, 5]]])
    assert np.allclose(net.output(x, lengths=[2, 5])[0], net.output(x[:1, :, :2])[0])
    first = -np.log(net.output(x, lengths=[2, 5])[0, 0])
    assert net.fit_batch(x, [0, 1], lengths=[2, 5], weights=[2, 0]) == pytest.approx(first)
    net.fit(x, [0, 1], lengths=[2, 5])
    with pytest.raises(lamina.InputError, match="row 0"):
        net.fit(x, [0, 1], lengths=[3, 5])
