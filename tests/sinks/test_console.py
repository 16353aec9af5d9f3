import numpy as np

from tests.support.running import one_flow


def printed(capsys, stage, **options):
    np.save("in.npy", [[0.25, 0.75]])
    sinks = {"s": {"type": "console", "inputs": ["out"], **options}}
    one_flow({"type": "tensor_file", "path": "in.npy"}, stage, sinks=sinks).run()
    return capsys.readouterr().out


def test_a_line_has_the_time_and_what_was_found(capsys):
    assert printed(capsys, {"type": "classify", "top_k": 2}) == "   0.00 s  1 0.75, 0 0.25\n"
    assert (
        printed(capsys, {"type": "trigger", "end_after_s": 1})
        == "   0.00 s  1  0.75\n   0.00 s  1 ends  0.75\n"
    )
    assert (
        printed(capsys, {"type": "classify"}, fields=["t", "tensors"])
        == 't=0.0  tensors={"data": [0.25, 0.75]}\n'
    )


def test_text_cannot_steer_the_terminal(capsys):
    assert printed(capsys, lambda packet: packet.replace(text="\x1b[2J[red]\n")).endswith(
        "\\x1b[2J[red]\\n\n"
    )
