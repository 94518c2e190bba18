import codecs
import gzip
import json
import os
import tracemalloc
from contextlib import suppress

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from envs.scenes.sample_files import json_values
from hogwild_envs.errors import InputError
from hogwild_envs.reading import (
    MAX_NESTING,
    MEGABYTE,
    as_number,
    decode_text,
    read_json,
    read_json_lines,
    read_text,
)

TEXT = "name = 'café – 1'\nsteps = 2\n"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("reading") / "é file.txt"


def text_of(path, content=None, max_bytes=MEGABYTE):
    if content is not None:
        path.write_bytes(content)
    return read_text(path, what="config file", max_bytes=max_bytes)


def json_of(path, text):
    path.write_text(text)
    return read_json(path, what="plan", max_bytes=MEGABYTE)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_encodings_and_line_ends_give_the_same_text(path, encoding, line_end):
    content = TEXT.replace("\n", line_end).encode(encoding)
    assert text_of(path, content) == TEXT
    assert text_of(path, gzip.compress(content)) == TEXT


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_wide_encoding_needs_its_byte_order_mark(path, encoding):
    assert text_of(path, f"\ufeff{TEXT}".encode(encoding)) == TEXT
    with pytest.raises(InputError, match="save it as UTF-8"):
        text_of(path, TEXT.encode(encoding))


@given(st.text(st.characters(exclude_categories=["C", "Z"]), min_size=1, max_size=6))
@example("²°µ")
@example("─→…")
def test_utf8_is_never_taken_for_another_encoding(text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert decode_text(text.encode(encoding), what="file") == text


@pytest.mark.parametrize("word", ["é", "Büro", "größe", "não", "5 €", "m²", "“x”", "Ångström", "–", "ÄÖÜ"])
@pytest.mark.parametrize(
    "line", ["{}", "image: {}.pgm\n", "# coding: utf-8\n" + "x = 1\n" * 999 + "# {}"], ids=len
)
def test_a_few_accents_in_windows_1252_are_read_as_such(line, word):
    assert decode_text(line.format(word).encode("cp1252"), what="file") == line.format(word)


def test_a_comment_in_another_code_page_leaves_the_rest_readable(path):
    assert text_of(path, "# 床、壁\nv 0 0 0".encode("shift_jis")).endswith("\nv 0 0 0")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_json_lines_come_one_at_a_time_within_the_limit(path, encoding, pack):
    path.write_bytes(pack(f'{{"é": 1}}\r\n\r\n {{}}\r\n{"1" * 21}'.encode(encoding)))
    lines = read_json_lines(path, what="file of houses", max_line_bytes=20)
    assert [next(lines), next(lines)] == ['{"é": 1}', "{}"]
    with pytest.raises(InputError, match="limit of 20 bytes"):
        next(lines)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (codecs.BOM_UTF8 + b" \r\n", "empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "git lfs pull"),
        (gzip.compress(TEXT.encode())[:-6], "cut short"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
    ],
)
def test_unusable_content_is_named(path, content, cause):
    with pytest.raises(InputError, match=cause) as caught:
        text_of(path, content)
    assert str(caught.value).startswith(f"{path}: ")


def test_things_that_are_not_files_are_named(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "link").symlink_to("gone")
    (tmp_path / "loop").symlink_to("loop")
    causes = {"": "folder", "pipe": "pipe or a device", "link": "broken", "loop": "cannot", "x": "no such"}
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            text_of(tmp_path / name)


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_a_forbidden_file_is_named(tmp_path):
    (tmp_path / "secret").touch(mode=0)
    with pytest.raises(InputError, match="no permission"):
        text_of(tmp_path / "secret")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_the_size_limit_is_exact(path, pack):
    assert len(text_of(path, pack(b"a" * 100), max_bytes=100)) == 100
    with pytest.raises(InputError, match="limit of 100 bytes"):
        text_of(path, pack(b"a" * 101), max_bytes=100)


def test_a_gzip_bomb_is_refused_without_being_held(path):
    path.write_bytes(gzip.compress(bytes(MEGABYTE)) * 200)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="limit of 32 MB"):
            text_of(path, max_bytes=32 * MEGABYTE)
        assert tracemalloc.get_traced_memory()[1] < 2 * MEGABYTE
    finally:
        tracemalloc.stop()


def test_comments_and_trailing_commas_are_skipped_but_not_inside_strings(path):
    text = '// it\'s "mine\n{"a": [1, 2, /* x\n */ ], # more\n "b": "http://c/*,]\\"",}'
    assert json_of(path, text) == {"a": [1, 2], "b": 'http://c/*,]"'}


def test_an_error_keeps_its_place_after_a_comment(path):
    with pytest.raises(InputError, match="line 3, column 13"):
        json_of(path, '/* one\ntwo */\n{"a": /**/1 2}')


def test_a_repeated_key_is_refused_only_if_its_values_differ(path):
    assert json_of(path, '{"a": [1], "a": [1]}') == {"a": [1]}
    with pytest.raises(InputError, match="'a' is given twice"):
        json_of(path, '{"a": 1, "a": 2}')


def test_nesting_is_limited(path):
    assert json_of(path, "[" * MAX_NESTING + "]" * MAX_NESTING)
    for depth in (MAX_NESTING + 1, 200_000):
        with pytest.raises(InputError, match="nested more than"):
            json_of(path, "[" * depth + "]" * depth)


@pytest.mark.parametrize("value", ["NaN", "-Infinity", "1e999", "9" * 5000, "true", "null", '"0,05"', "[1]"])
def test_only_finite_numbers_pass(path, value):
    with pytest.raises(InputError, match=r"width is .* finite number"):
        as_number(json_of(path, value), "width")


@given(json_values)
def test_json_round_trips_with_comments_between_its_lines(path, value):
    commented = json.dumps(value, indent=1).replace("\n", ' // "note",]\n') + " /* end */"
    assert json.dumps(json_of(path, commented)) == json.dumps(value)


@given(st.sampled_from([b"", b"\x1f\x8b", codecs.BOM_UTF16_LE, b'{"a": ']), st.binary(max_size=40))
def test_garbage_raises_only_input_error(path, start, rest):
    path.write_bytes(start + rest)
    with suppress(InputError):
        read_json(path, what="plan", max_bytes=MEGABYTE)
