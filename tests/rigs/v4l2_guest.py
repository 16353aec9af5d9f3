"""What v4l2.sh runs inside the emulated machine, where /dev/video0 is the vivid driver."""

import asyncio
import fcntl
import struct
from pathlib import Path

import streamer
from streamer.tools.hardware import hardware

SET_CONTROL, DISCONNECT = 0xC008561C, 0x00F0F041
CAMERA = {"type": "camera", "size": [320, 180], "rate_hz": 10, "format": "yuyv422"}


def watching(**changes):
    flows = {"out": {"inputs": ["in"], "stages": [{"type": "resize", "size": [32, 18]}]}}
    return streamer.Pipeline(sources={"in": CAMERA | changes}, flows=flows).start()


async def refusal(**changes):
    try:
        async with watching(**changes) as run:
            await run.wait()
    except streamer.RunError as error:
        print("refused:", error)
        return str(error)
    return ""


async def main():
    (cameras,) = (kind["found"] for kind in hardware() if kind["type"] == "camera")
    print("found:", cameras)
    assert [camera["use"] for camera in cameras] == ["--input camera:0"]

    async with watching() as run:
        results = run.results("out", fields=["data"])
        before = [await anext(results) for _ in range(10)]
        assert before[0].data.shape == (180, 320, 3)
        red, green, blue = before[0].data[150, 60]  # the second of the colour bars is yellow
        assert min(red, green) > 150 and blue < 40
        assert [result.t for result in before] == sorted({result.t for result in before})
        assert "Close the other program" in await refusal()

        with Path("/dev/video0").open("r+b", buffering=0) as device:
            fcntl.ioctl(device, SET_CONTROL, struct.pack("Ii", DISCONNECT, 1))
        while (result := await anext(results)).epoch == 0:
            pass
        print("after the unplug: epoch", result.epoch, "at", result.t)
        assert run.statistics()["sources"][0]["reconnects"] == 1

    assert "Plug it in" in await refusal(device=7)
    assert "Check that it offers" in await refusal(format="mjpeg")


asyncio.run(asyncio.wait_for(main(), 600))
