import io

import pytest
from rich.console import Console

from hogwild.metrics.collector import MetricsRecord
from hogwild.metrics.progress import ProgressStatus, ProgressView


def shown(width):
    progress = ProgressView(("spl", "success", "steps"), workers=16, active=2)
    for row in range(1, 101):
        scalars = {"episode/spl": row / 125, "episode/success": 0.9, "eval/spl": 0.7}
        status = ProgressStatus(env_steps=row * 500_000, seconds=row * 2.0, progress=row / 200, restarts=1)
        progress.record(MetricsRecord(status.env_steps, scalars, {}), status)
    console = Console(file=io.StringIO(), width=width)
    console.print(progress.view(width))
    return console.file.getvalue()


@pytest.mark.parametrize("width", [30, 60, 120])
def test_the_view_loses_nothing_at_any_width(width):
    text = " ".join(shown(width).split())
    assert "50% 50,000,000 steps, 250,000 steps/s, 0:03:20 left" in text
    assert "16 workers, 2 at a time, 1 restart" in text
    assert "train spl 0.800, success 0.900 eval spl 0.700" in text
    label, curve, *ends = shown(width).splitlines()[-1].split()
    assert (label, ends) == ("spl", ["0.008", "to", "0.8"])
    assert list(curve) == sorted(curve) and (curve[0], curve[-1]) == ("▁", "█")
