"""EmbodiedQA's own flags, as its train_nav.py takes them."""

import pytest

from hogwild.cli.original_flags import translated
from hogwild_envs.errors import InputError


def test_the_originals_flags_become_ours():
    assert translated(["--seed", "-1", "-h"]) == ["--seed", "-1", "-h"]
    words = translated(
        [
            "-mode",
            "eval",
            "-checkpoint_path",
            "a.pt",
            "-eval_split",
            "test",
            "-test_h5=t.h5",
            "-log",
            "--seed",
            "1",
        ]
    )
    assert " ".join(words) == "--task eqa --mode eval --checkpoint a.pt --episodes t.h5 --seed 1"
    for words, cause in (("-model_typ cnn", "-model_type"), ("-mode -cache", "needs a value")):
        with pytest.raises(InputError, match=cause):
            translated(words.split())
