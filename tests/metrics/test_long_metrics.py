"""What needs the end of a run's metrics reads only the end."""

import json

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hogwild.cluster.launch import logged_steps
from hogwild.cluster.status import read_status
from hogwild.metrics import collector
from hogwild.metrics.collector import JsonLinesSink, last_row, lines_backwards
from hogwild.runs.folder import RunFolder

ROWS = 4000


@given(
    st.lists(st.sampled_from([b"\n", b"a", b"ab", b"\r", b"cccccccc"])).map(b"".join),
    st.integers(1, 20),
    st.sampled_from([b"", b"ab"]),
)
def test_lines_read_backwards_are_the_lines_read_forwards(tmp_path_factory, content, block, holding):
    path = tmp_path_factory.getbasetemp() / "lines"
    path.write_bytes(content)
    with path.open("rb") as file:
        forwards = [(file.tell() - len(line), line) for line in file if holding in line]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(collector, "BLOCK_BYTES", block)
        assert list(lines_backwards(path, holding)) == forwards[::-1]


def long_run(path, mode="train+eval"):
    folder = RunFolder(path)
    folder.config.write_text(f'steps = {2 * ROWS}\nmode = "{mode}"\n')
    with folder.metrics.open("w") as file:
        for step in range(1, ROWS + 1):
            row = {"env_steps": step, "steps_per_second": step / 2, "padding": "x" * 2000}
            if step % 50 == 7 and mode != "train":
                row |= {"eval/spl": step / ROWS, "eval/env_steps": step - 1}
            print(json.dumps(row), file=file)
        file.write(f'damaged\n{{"env_steps": {ROWS + 1}, "eval/env_steps": {ROWS}}}')
    return folder


def from_its_end(folder, read):
    before = psutil.Process().io_counters().read_chars
    result = read()
    assert psutil.Process().io_counters().read_chars - before < folder.metrics.stat().st_size / 10
    return result


@pytest.mark.parametrize(
    ("mode", "step", "scores"), [("train+eval", 3956, {"spl": 3957 / ROWS}), ("train", None, {})]
)
def test_status(tmp_path, mode, step, scores):
    standing = from_its_end(long_run(tmp_path, mode), lambda: read_status(tmp_path))
    assert (standing.env_steps, standing.progress, standing.steps_per_second) == (ROWS, 0.5, ROWS / 2)
    assert (standing.scored_at_step, standing.scores) == (step, scores)


def test_a_launcher_and_a_resume(tmp_path):
    folder = long_run(tmp_path)
    assert from_its_end(folder, lambda: logged_steps(folder)) == ROWS
    from_its_end(folder, lambda: JsonLinesSink(folder.metrics, ROWS - 20).close())
    assert last_row(folder.metrics)["env_steps"] == ROWS - 20
    assert len(folder.metrics.read_bytes().splitlines()) == ROWS - 20
