"""The backend, on simulated dongles."""

import errno
import struct
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from time import monotonic

import numpy as np
import pytest

from streamer.backends.kneron import Kneron, link
from streamer.backends.kneron.chips import KL520, KL720
from streamer.backends.kneron.nef import read_nef
from streamer.backends.kneron.protocol import BLOCK, END_WORD, Command, Control, Queues, command
from streamer.backends.kneron.simulator.bus import SimulatedBus, usb_error
from streamer.backends.kneron.simulator.device import SimulatedDongle
from streamer.core.backend import ModelFile
from streamer.core.errors import DeviceFault, DeviceLost, SpecError
from tests.backends.kneron.faulty import Faulty
from tests.backends.kneron.nefs import echo, model, tensor, write_firmware, write_nef
from tests.support import onnx_models, tflite


@pytest.fixture
def nef():
    return write_nef("a.nef")


def frame(number):
    return np.full((1, 3, 8, 10), number, "i1")


def run_frames(instance, numbers, threads=3):
    """The faults, by frame. Any result must be its own frame's."""

    def run(number):
        try:
            assert np.array_equal(instance.run({"x": frame(number)})["y"], frame(number))
        except DeviceFault as fault:
            return number, fault

    with ThreadPoolExecutor(threads) as pool:
        return dict(filter(None, pool.map(run, numbers)))


def dongle_at(port, serial, chip=KL720, **options):
    dongle = SimulatedDongle(chip, {}, **options)
    dongle.port, dongle.serial = port, serial
    return dongle


def test_three_requests_are_in_flight(nef, plug, start):
    device = plug(Faulty(nef))
    backend, instance = start(nef)
    device.hold_until = 3
    assert run_frames(instance, range(100), backend.in_flight) == {}
    assert (device.most_waiting, device.violations) == (3, [])


def test_more_callers_than_buffers_do_not_deadlock(nef, plug, start):
    plug(Faulty(nef, inference_s=0.001))
    assert run_frames(start(nef)[1], range(100), threads=12) == {}


def test_a_failed_inference_fails_only_its_frame(nef, plug, start):
    device = plug(Faulty(nef, {5: 103}))
    (fault,) = run_frames(start(nef)[1], range(30)).values()
    assert "took more than the firmware's 2 s (status 103)" in str(fault)
    assert type(fault) is DeviceFault
    assert device.controls.count(Control.EMPTY_QUEUES) == 1


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("lost", "did not answer in time"),
        ("stale", "answered request 4 in place of 5"),
        ("short result", "has 1,024 bytes, but claims"),
        ("short request", "took 192 of 384 bytes"),
        ("wrong lengths", 'the data of "y" runs past its end'),
    ],
)
def test_a_stream_that_is_out_of_step_is_reset(fault, message, nef, plug, start):
    device = plug(Faulty(nef, {5: fault}, inference_s=0.002))
    _, instance = start(nef)

    failed = run_frames(instance, range(30))

    assert 1 <= len(failed) <= 3
    assert all(type(each) is DeviceFault and message in str(each) for each in failed.values())
    assert run_frames(instance, failed) == {}
    assert (device.controls.count(Control.EMPTY_QUEUES), device.violations) == (2, [])
    assert Control.REBOOT not in device.controls


def test_a_slow_dongle_is_given_up_on_at_the_time_out(nef, plug, start):
    device = plug(Faulty(nef, inference_s=600))
    _, instance = start(nef, timeout_s=0.3)
    began = monotonic()
    assert len(run_frames(instance, range(3))) == 3
    assert 0.3 <= monotonic() - began < 5
    device.inference_s = 0
    assert any(run_frames(instance, [number]) == {} for number in range(5))


@pytest.mark.parametrize("flashed", [True, False])
@pytest.mark.parametrize("fault", ["unplug", "hang"])
def test_a_lost_dongle_works_again_once_it_is_opened_afresh(fault, flashed, nef, plug, start):
    device = plug(Faulty(nef, {3: fault}, flashed=flashed))
    backend, instance = start(nef, firmware=(firmware := write_firmware()))
    device.hold_until = 3

    failed = run_frames(instance, range(10))

    assert len(failed) == 10 and isinstance(failed[9], DeviceLost)
    backend.close()
    if fault == "unplug":
        with pytest.raises(DeviceLost, match="no Kneron dongle is plugged in"):
            start(nef)
        device.port = "2-4"
        device.plug_in()
    assert run_frames(start(nef, firmware=firmware)[1], failed) == {}
    assert (Control.REBOOT in device.controls) == (fault == "hang")


def test_a_dongle_that_fails_every_inference_is_given_up(nef, plug, start):
    plug(Faulty(nef, dict.fromkeys(range(99), 101)))
    assert isinstance(run_frames(start(nef)[1], range(20))[19], DeviceLost)


def test_a_status_that_blames_the_model_is_not_worth_repeating(nef, plug, start):
    plug(Faulty(nef, {1: 131}))
    with pytest.raises(SpecError, match="lacks one of the model's CPU nodes"):
        run_frames(start(nef)[1], [0])


def test_a_dongle_that_never_comes_back_is_reported(nef, plug, start, monkeypatch):
    monkeypatch.setattr(link, "RETURNING_S", 0)
    device = plug(Faulty(nef))
    start(nef)[0].close()
    device.plug_in = lambda: None
    with pytest.raises(DeviceLost, match="did not come back"):
        start(nef)


@pytest.mark.parametrize("width", [32, 1024])
def test_data_that_looks_like_the_protocols_own_words_gets_through(width, plug, start):
    shape = (1, 1, 1, width)
    nef = write_nef("a.nef", model(7, [tensor("x", shape)], [tensor("y", shape)]))
    plug(Faulty(nef))
    data = np.frombuffer(b"\x13\xcd\x67\xab" + bytes(width - 8) + END_WORD, "i1").reshape(shape)
    change = start(nef)[1].run({"x": data})["y"] - data
    assert change.ravel().tolist() == [-1] + [0] * (width - 1)


def test_a_result_of_several_transfers_is_read_whole(plug, start):
    shape = (1, 3, 1024, 1024)
    nef = write_nef("a.nef", echo(shape=shape))
    plug(Faulty(nef))
    data = np.random.default_rng(0).integers(-128, 128, shape, "i1")
    assert np.array_equal(start(nef)[1].run({"x": data})["y"], data)


def test_an_input_too_large_for_the_buffers_is_never_sent(plug, start):
    plug(SimulatedDongle(KL720, {}))
    with pytest.raises(SpecError, match="Compile it for a smaller input"):
        start(write_nef("a.nef", echo(shape=(1, 3, 2100, 2100))))


def test_scarce_memory_gives_fewer_buffers(nef):
    assert Queues.sized_for(read_nef(nef), 17 << 20) == Queues(2, 101 * BLOCK, 1, BLOCK)
    with pytest.raises(SpecError, match="no memory for inputs and results"):
        Queues.sized_for(read_nef(nef), 15 << 20)


def test_queues_that_exist_already_are_used_as_they_are(nef, plug, start):
    device, queues = plug(Faulty(nef)), Queues(4, BLOCK, 2, BLOCK)
    device.control(0x40, Control.SET_HEAP, 0x8100, 0)
    device.control(0x40, Control.CREATE_QUEUES, *queues.encoded())
    backend, instance = start(nef)
    assert (backend.in_flight, run_frames(instance, range(9)), device.violations) == (4, {}, [])


def test_the_wrong_input_is_refused(nef, start):
    with pytest.raises(SpecError, match="the model takes x int8"):
        start(nef, simulate=True)[1].run({"x": frame(1).astype("f4")})


def test_dongles_are_chosen_by_serial_or_port_and_form_a_pool(nef, plug, start):
    plug(dongle_at("1-3.2", "C506203C"), dongle_at("2-1", "0000BEEF"))
    assert Kneron().units() == [{"port": "1-3.2"}, {"port": "2-1"}]
    assert Kneron(serial=["0000BEEF"]).units() == [{"serial": "0000BEEF"}]
    assert start(nef, serial="0x0000beef")[1].where == "the KL720 at port 2-1, serial 0000BEEF"
    assert start(nef, port="1-3.2")[1].where.endswith("serial C506203C")
    for options, message in [
        ({"port": "2-1"}, "port 2-1 is in use"),
        ({"port": "2-2"}, "no Kneron dongle is at port 2-2"),
        ({"serial": "12345678"}, "no Kneron dongle has serial 12345678"),
    ]:
        with pytest.raises(DeviceLost, match=message):
            start(nef, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"serial": "C506203C", "port": "1-1"}, "either serial or port"),
        ({"serial": "C506"}, "8 hexadecimal digits"),
        ({"port": "/dev/ttyUSB0"}, "a bus and its ports"),
        ({"port": ["1-1", "1-1"]}, "one dongle twice"),
    ],
)
def test_bad_choices_are_refused(options, message):
    with pytest.raises(SpecError, match=message):
        Kneron(**options)


def test_a_nef_for_another_chip_is_refused(nef, plug, start):
    plug(SimulatedDongle(KL520, {}))
    with pytest.raises(SpecError, match="is for a KL720, and cannot run on the KL520 at port 1-1"):
        start(nef)


def test_missing_or_wrong_firmware_is_explained(nef, plug, start):
    plug(SimulatedDongle(KL720, {}, flashed=False))
    for firmware, message in [
        (None, "has no firmware.*res/firmware/KL720"),
        (Path("nowhere"), "there is no file nowhere.fw_scpu.bin"),
        (write_firmware("large", scpu=bytes(1 << 20)), "is not for a KL720"),
    ]:
        with pytest.raises(SpecError, match=message):
            start(nef, firmware=firmware)
    write_firmware("KL720")
    assert start(nef, firmware=Path())[1].run({"x": frame(0)})


def test_the_listing_says_what_each_dongle_needs(plug, monkeypatch):
    dongles = [dongle_at(f"1-{i}", f"0000000{i}", flashed=i != 2) for i in range(1, 7)]
    dongles[2].release, dongles[3].release, dongles[4].release = 0x0001, 0x0101, 0x91

    def open_device(self, entry):
        if entry.gadget is dongles[5]:
            raise usb_error(errno.EACCES)
        return entry

    plug(*dongles)
    monkeypatch.setattr(SimulatedBus, "open_device", open_device)
    found = Kneron.discover()
    assert found[0] == {
        "name": "KL720 at port 1-1, booted from flash",
        "use": 'serial = "00000001"',
    }
    needs = ["fw_scpu.bin", "old KDP firmware", "update mode", "takes no work", "udev/rules.d"]
    assert all(need in each["use"] for need, each in zip(needs, found[1:], strict=True))


def test_two_models_of_one_nef_share_a_dongle_each_with_its_twin():
    shapes = {7: (1, 3, 8, 10), 9: (1, 1, 4, 6)}
    path = write_nef("a.nef", *(echo(id, shape=shape) for id, shape in shapes.items()))
    files = [ModelFile(path, id=id) for id in shapes]
    twins = [tflite.identity(f"{id}.tflite", shapes[id]) for id in (9, 7)]
    with closing(Kneron(simulate=True, twin=twins)) as backend:
        backend.check(files[:1])
        backend.open(files)
        for file in files:
            assert backend.load(file).run({"x": np.ones(shapes[file.id], "i1")})["y"].all()


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (command(0xA02, 12), "command 0xa02"),
        (command(Command.LOAD_MODEL, 20, 0, 0), "a second NEF"),
        (bytes(40), "no magic word"),
        (struct.pack("<9I", 0x11FF22AA, 2**30, 17, 0, 1, 0, 1, 7, 9), "larger than a buffer"),
    ],
)
def test_the_simulator_is_strict(message, reason, nef, start):
    backend, _ = start(nef, simulate=True)
    with pytest.raises(DeviceFault, match=f"the simulated dongle refuses .*{reason}"):
        backend._dongle.link.write(message)


def test_a_simulation_says_so_and_gives_zeros_without_a_twin(nef, start):
    _, instance = start(nef, simulate=True)
    assert instance.where == "a simulated KL720, which gives zeros as it has no twin"
    assert not instance.run({"x": frame(5)})["y"].any()


def test_a_twin_answers_in_the_nefs_fixed_point_and_axes(start):
    x, y = tensor("", (1, 3, 8, 10), "4W4C8B", radix=4), tensor("", (1, 3, 8, 10), "8W1C16B", 7)
    nef, twin = write_nef("a.nef", model(7, [x], [y])), tflite.identity("a.tflite", (1, 8, 10, 3))
    _, instance = start(nef, simulate=True, twin=twin)
    data = (np.arange(240) - 120).astype("i1").reshape(1, 3, 8, 10)
    assert instance.where == "a simulated KL720, with results from a.tflite"
    assert np.array_equal(instance.run({"input_0": data})["output_0"], data.astype("i2") * 8)


def test_a_twin_that_does_not_fit_is_refused(nef):
    onnx_models.picture_mean("mean.onnx")
    for twin, message in [
        (
            "mean.onnx",
            r"takes \[1, 3, 8, 8\] and gives \[1, 3\], but model 7 takes \[1, 3, 8, 10\]",
        ),
        ("none.onnx", "there is no file none.onnx"),
        ("a.nef", "Name an .onnx or .tflite file"),
    ]:
        with pytest.raises(SpecError, match=message):
            Kneron(simulate=True, twin=Path(twin)).check([ModelFile(nef)])
