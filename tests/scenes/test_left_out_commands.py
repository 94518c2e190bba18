"""Commands say what a scene leaves out once, whichever process reads it."""

import logging

from hogwild.cli import scenes
from hogwild.metrics.console import logging_to_terminal
from hogwild_envs.scenes.library import open_scenes
from scenes.imported import save_map
from scenes.test_left_out import CUPBOARDS, TOLD, room_and


def test_each_command_tells_once_whoever_repeats_it(tmp_path, caplog):
    path = save_map(tmp_path, room_and(*CUPBOARDS))
    for command in (1, 2):
        with logging_to_terminal():
            open_scenes(path).load(0)
            open_scenes(path).load(0)
            logging.getLogger("hogwild").warning("%s", caplog.messages[0])  # as a worker's arrives
        assert caplog.text.count(TOLD) == command


def test_show_lists_the_share(tmp_path, capsys):
    scenes.main(["show", str(save_map(tmp_path, room_and(*CUPBOARDS)))])
    heading, row, _ = capsys.readouterr().out.splitlines()
    assert heading.endswith("left out")
    assert row.endswith("17%")
