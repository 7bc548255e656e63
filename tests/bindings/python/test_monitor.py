import gc
import multiprocessing
import os
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest

import lamina
from lamina import _display

ENDLESS = 2**31 - 1


def test_callbacks_hear_steps_and_epochs(net, x, y):
    steps, epochs = [], []
    result = net.fit(
        x, y, 2, 25, validation=(x[:9], y[:9]), on_step=steps.append, on_epoch=epochs.append
    )
    assert [(step.iteration, step.epoch) for step in steps] == [(0, 0), (1, 0), (2, 1), (3, 1)]
    assert epochs[1].score == pytest.approx((steps[2].score + steps[3].score) / 2)
    assert epochs[1].validation["score"] == net.evaluate(x[:9], y[:9])["score"]
    assert result["validation"] == epochs[1].validation


def test_a_callback_may_use_the_network_and_stop_it(net, x, y):
    def on_epoch(epoch):
        net.learning_rate /= 2
        net.save(f"{epoch.epoch}.safetensors")
        return np.bool_(epoch.epoch == 1)

    result = net.fit(x, y, epochs=9, on_epoch=on_epoch, on_step=lambda step: 7)
    assert (result["finished"], net.epoch, net.learning_rate) == (False, 2, 0.0025)
    assert lamina.load("0.safetensors").epoch == 1


@pytest.mark.parametrize("error", [ZeroDivisionError, KeyboardInterrupt, SystemExit, GeneratorExit])
def test_an_exception_in_a_callback_leaves_the_network_sound(net, x, y, error):
    def fail(step):
        if step.iteration == 5:
            raise error("mine")

    whole = net.copy()
    whole.fit(x, y, 2, 16)
    with pytest.raises(error, match="mine"):
        net.fit(x, y, 2, 16, on_step=fail)
    assert net.iteration == 6
    afresh = net.copy()
    net.fit(x, y, 1, 16, resume=True)
    assert net.to_bytes() == whole.to_bytes()
    afresh.fit(x, y, 1, 16)
    assert afresh.iteration == 10


@pytest.mark.parametrize("last_step", [1, 3])
def test_a_resumed_epoch_has_its_whole_score(net, x, y, last_step):
    whole = net.copy().fit(x, y, 1, 16)
    net.fit(x, y, 1, 16, on_step=lambda step: step.iteration == last_step)
    assert net.fit(x, y, 1, 16, resume=True) == whole


def test_no_signal_is_lost_between_calls(net, x):
    # A signal that came during a finalizer in Python would be printed and dropped.
    def interrupt(*_):
        raise KeyboardInterrupt

    former = signal.signal(signal.SIGALRM, interrupt)
    gc.disable()  # which would run other libraries' finalizers
    try:
        for trial in range(200):
            with pytest.raises(KeyboardInterrupt):
                signal.setitimer(signal.ITIMER_REAL, 1e-4 + trial * 1e-6)
                for _ in range(20_000):
                    net.output(x[:1])
    finally:
        gc.enable()
        signal.signal(signal.SIGALRM, former)


def test_ctrl_c_ends_a_run_after_its_step_and_saves_it(job, program):
    def interrupt(step):
        if step.iteration == 5:
            signal.raise_signal(signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        lamina.train(job, "run", on_step=interrupt)
    assert lamina.load("run/model.safetensors").iteration == 6
    lamina.train(job, "run", resume=True)
    program("train", "job.json", "--out", "whole")
    assert (
        Path("run/model.safetensors").read_bytes() == Path("whole/model.safetensors").read_bytes()
    )


def test_ctrl_c_needs_no_callback(net, x, y):
    def interrupt():
        while net.iteration < 10:  # which runs only if training has released the interpreter
            pass
        os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=interrupt)
    thread.start()
    with pytest.raises(KeyboardInterrupt):
        net.fit(x, y, epochs=ENDLESS)
    thread.join()
    assert np.isfinite(net.output(x)).all()


@pytest.mark.parametrize("work", ["output", "evaluate", "validate", "init", "estimator"])
def test_ctrl_c_ends_other_long_work(net, work, monkeypatch):
    x = np.zeros((100_000, 2, 6, 6), np.uint8)
    table = np.random.default_rng(0).random((20_000, 4))
    np.savetxt("table.csv", table, delimiter=",", header="a,b,c,d", comments="")
    monkeypatch.setattr(_display.Display, "status", lambda *_: signal.raise_signal(signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        {
            "output": lambda: net.output(x),
            "evaluate": lambda: net.evaluate(x, x[:, 0, 0, 0]),
            "validate": net.validate,
            "init": lambda: lamina.init("table.csv", "table.json"),
            "estimator": lambda: lamina.Regressor().fit(table, table[:, 0]),
        }[work]()
    assert not Path("table.json").exists()


def test_a_warning_may_be_an_error(section):
    section["layers"][-1]["loss"] = "mse"
    with warnings.catch_warnings(), pytest.raises(lamina.LaminaWarning, match="softmax"):
        warnings.simplefilter("error")
        lamina.Network(section)


class Stream:
    def __init__(self):
        self.text = ""

    def write(self, text):
        self.text += text

    def flush(self):
        pass


class Log(Stream):
    def isatty(self):
        return False


class Terminal(Stream):
    def isatty(self):
        return True


class Notebook(Log):
    __module__ = "ipykernel.iostream"


@pytest.mark.parametrize("kind", [Log, Terminal, Notebook])
@pytest.mark.parametrize("progress", [None, False])
def test_progress(net, x, y, kind, progress, monkeypatch):
    for name in ("PATIENCE", "REDRAW_INTERVAL", "LOG_INTERVAL"):
        monkeypatch.setattr(_display, name, 0)
    monkeypatch.setattr(sys, "stderr", stream := kind())
    net.fit(np.tile(x, (40, 1, 1, 1)), np.tile(y, 40), 2, 1, progress=progress)
    assert ("epoch 2/2 100%" in stream.text) == (progress is None)
    assert ("\r[" in stream.text) == (progress is None and kind is not Log)


def test_short_work_shows_nothing_unless_asked(net, x, y, capsys, monkeypatch):
    monkeypatch.setattr(_display, "PATIENCE", 1e9)
    net.fit(x, y, 2)
    assert capsys.readouterr().err == ""
    net.fit(x, y, 2, progress=True)
    assert "epoch 3/4 100%" in capsys.readouterr().err


inherited = []


def train_inherited(_):
    net, x, y = inherited
    net = net.copy()
    net.fit(x, y)
    return net


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_workers(section, x, y):
    net = lamina.Network(section, runtime={"threads": 2})
    net.fit(x, y)
    inherited[:] = net, x, y
    with multiprocessing.get_context("fork").Pool(2) as pool:
        trained = pool.map_async(train_inherited, range(3)).get(timeout=60)
    net.fit(x, y)
    assert [other.to_bytes() for other in trained] == [net.to_bytes()] * 3


def test_a_fork_beside_predictions(section, python):
    done = python(f"""
import os, signal, threading, warnings, numpy, lamina
warnings.simplefilter("ignore", DeprecationWarning)
net = lamina.Network({section})
x = numpy.ones((200, 72))
expected = net.output(x)
def serve():
    while True:
        for size in range(1, 200):  # each makes a plan, under a lock
            net.output(x[:size])
threading.Thread(target=serve, daemon=True).start()
for _ in range(40):
    if os.fork() == 0:
        signal.alarm(20)
        os._exit(not numpy.array_equal(net.output(x), expected))
    assert os.wait()[1] == 0
""")
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_worker_does_not_keep_a_runs_folder(job):
    pools = []

    def fork(_):
        pools.append(multiprocessing.get_context("fork").Pool(1))
        return True

    assert "stopped" in str(lamina.train(job, "run", on_epoch=fork))
    with pools[0]:
        assert lamina.train(job, "run", resume=True)["finished"]


@pytest.mark.parametrize(
    "work", ["net.fit(numpy.zeros((50, 72)), [0] * 50)", "net.predict_pixels([picture] * 300)"]
)
def test_python_may_exit_while_a_thread_works(work, python):
    done = python(f"""
import threading, time, numpy, lamina
net = lamina.Network([lamina.layers.Output(2)], input=[3, 6, 4])
picture = numpy.zeros((400, 400, 3), numpy.uint8)
def work():
    while True:
        {work}
threading.Thread(target=work, daemon=True).start()
time.sleep(0.2)
""")
    assert (done.returncode, done.stderr) == (0, "")
