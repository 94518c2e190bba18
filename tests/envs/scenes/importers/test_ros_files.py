"""ROS maps as people save them, and files that are broken."""

import io
import struct
import zlib
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image

from envs.scenes.sample_files import FREE, damaged, load, map_yaml, save_map, two_rooms
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.importers.ros.images import WHITE, read_image

PIXELS = two_rooms()
YAML = map_yaml()


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("maps")


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load(save_map(tmp_path_factory.mktemp("clean"), PIXELS)).walls.segments


def load_yaml(folder, text):
    path = save_map(folder, PIXELS)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return load(path)


def pgm(samples, maximum=255, *, ascii=False, line_end="\n"):
    height, width = samples.shape
    lines = ["P2" if ascii else "P5", "# CREATOR: 12 34", f"{width} {height}", str(maximum)]
    if ascii:
        return line_end.join(lines + [" ".join(map(str, row)) for row in samples]).encode()
    return (line_end.join(lines) + line_end).encode() + samples.astype(
        ">u2" if maximum > 255 else "u1"
    ).tobytes()


def encoded(image, format, **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def png_claiming(width, height):
    content = encoded(Image.new("L", (1, 1)), "PNG")
    header = b"IHDR" + struct.pack(">II", width, height) + content[24:29]
    return content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:]


GREY = Image.fromarray(PIXELS)
IMAGES = {
    "grey.PNG": GREY,
    "colour.png": GREY.convert("RGB"),
    "opaque.png": GREY.convert("RGBA"),
    "palette.png": GREY.convert("RGB").quantize(3),
    "one-bit.png": PIXELS == FREE,
    "one-bit.pbm": PIXELS == FREE,
    "deep.png": PIXELS.astype(np.uint16) * 257,
    "grey.bmp": GREY,
    **{f"grey.{suffix}": GREY for suffix in ("tif", "gif", "tga", "pcx", "sgi", "jp2")},
    "lossless.webp": encoded(GREY, "WEBP", lossless=True),
    "lzw.tiff": encoded(GREY.convert("RGBA"), "TIFF", compression="tiff_lzw"),
    "fax.tif": encoded(Image.fromarray(PIXELS == FREE), "TIFF", compression="group4"),
    "cmyk.tif": GREY.convert("CMYK"),
    "deep.tif": PIXELS.astype(np.uint16) * 257,
    "big-endian.tif": (PIXELS.astype(np.uint16) * 256).astype(">u2"),
    "white-is-zero.tif": encoded(Image.fromarray(~PIXELS * np.uint16(257)), "TIFF", tiffinfo={262: 0}),
    "float.tif": PIXELS / np.float32(255),
    "png-in-disguise.pgm": encoded(GREY, "PNG"),
    "deep.pgm": pgm(PIXELS.astype(int) * 257, 65535),
    "percent.pgm": pgm(np.rint(PIXELS / 2.55).astype(int), 100),
    "ascii.pgm": b"\xef\xbb\xbf" + pgm(PIXELS, ascii=True, line_end="\r\n"),
    "crlf.pgm": pgm(PIXELS, line_end="\r\n"),
}


@pytest.mark.parametrize("name", IMAGES)
def test_every_kind_of_image_gives_the_same_walls(folder, clean, name):
    assert np.array_equal(load(save_map(folder, IMAGES[name], image=name)).walls.segments, clean)


@pytest.mark.parametrize(
    "text",
    [
        YAML.replace("\n", "\r\n").encode("utf-8-sig"),
        YAML.encode("utf-16"),
        ("# Büro\n---\n" + YAML.replace("\n", "  # note\n") + "---\n").encode("cp1252"),
        "%YAML:1.0\n" + YAML,
        YAML.replace(": ", ":\t"),
        YAML.replace("\n", "\t# note\t\n").replace(", ", ",\t"),
        YAML.upper(),
        "{image: map.pgm, resolution: 0.05}",
        map_yaml(resolution="5e-2", origin="\n- 0\n- '0'\n- -0", negate="False", free_thresh='"0.196"'),
        map_yaml(origin="[0.000000, 0.000000, -nan]"),
        map_yaml(image="/home/robot/maps/map.pgm"),
        map_yaml(image=".\\map.pgm"),
        map_yaml(image="'C:\\Users\\new\\map.pgm'"),
        map_yaml(image='"C:\\\\Users\\\\new\\\\map.pgm"'),
        map_yaml(image="package://robot/maps/map.pgm"),
        map_yaml(extra="!!python/object/apply:sys.exit [1]"),
        YAML + "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(50)),
    ],
    ids=lambda text: ascii(text[:20]),
)
def test_every_spelling_of_the_yaml_gives_the_same_walls(folder, clean, text):
    assert np.array_equal(load_yaml(folder, text).walls.segments, clean)


@pytest.mark.parametrize("written", ["mes cartes\\caf\u00e9 1.pgm", '"Mes Cartes/Caf\\xE9 1.PGM"'])
def test_an_image_is_found_whatever_the_case_and_accent_encoding(tmp_path, clean, written):
    (tmp_path / "Mes Cartes").mkdir()
    GREY.save(tmp_path / "Mes Cartes" / "Cafe\u0301 1.PGM")
    (tmp_path / "étage 2.YML").write_text(map_yaml(image=written))
    scene = load(tmp_path / "étage 2.YML")
    assert scene.name == "étage 2"
    assert np.array_equal(scene.walls.segments, clean)


def test_two_images_that_differ_only_in_case_are_ambiguous(tmp_path):
    GREY.save(tmp_path / "MAP.pgm")
    if (tmp_path / "map.pgm").exists():
        pytest.skip("this file system ignores case")
    with pytest.raises(InputError, match=r"could mean 'MAP\.pgm' or 'map\.pgm'"):
        load_yaml(tmp_path, map_yaml(image="Map.pgm"))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("amcl:\n  ros__parameters:\n    alpha1: 0.2\n", "expected a ROS map"),
        ("- a\n- b\n", "expected a ROS map"),
        (map_yaml(resolution=None), "`resolution` is missing"),
        (map_yaml(resolution="0,05"), "resolution is '0,05'"),
        (map_yaml(resolution=".nan"), "finite number"),
        (map_yaml(resolution=0), "at least 0.001"),
        (map_yaml(origin="[1,5, 2,5, 0]"), "3 numbers"),
        (map_yaml(origin="[1e300, 0, 0]"), "beyond the limit"),
        (map_yaml(origin=None, orgin="[1, 2, 0]"), "Did you mean 'origin'"),
        (map_yaml(free_thresh=25), "at most 1"),
        (map_yaml(mode="trinery"), "Did you mean 'trinary'"),
        (map_yaml(negate=2), "0 or 1"),
        (map_yaml(image="other.pgm"), "'other.pgm' was not found"),
        (map_yaml(origin="[0, 0, 0"), "not valid YAML at line 4"),
        (YAML.replace(": ", ":"), "space after each colon"),
        (YAML.replace("origin: ", "origin:"), "not valid YAML .* space after each colon"),
        (YAML.replace("negate: ", "negate:\xa0"), "not valid YAML .* plain space"),
        (YAML + "mode:raw\n", "not valid YAML .* space after each colon"),
        (YAML + "\tmode: raw\n", "not valid YAML at line 7.* no line with a tab"),
        (map_yaml(image='"C:\\Users\\new\\map.pgm"'), "not valid YAML at line 1.* single quotes"),
        (map_yaml(image='"maps\\new.pgm"'), "single quotes"),
        (YAML + "resolution: 0.1\n", "line 7 gives resolution a second"),
        (YAML + "deep: " + "[" * 65 + "]" * 65, "nested more than"),
        (YAML + "deep: " + "[" * 5000, "nest"),
        (YAML + "#" * 300_000, "larger than the limit"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_yaml_file_is_explained(folder, text, cause):
    with pytest.raises(InputError, match=f"map.yaml: .*{cause}"):
        load_yaml(folder, text)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pgm(PIXELS)[:-10], "13,990 of 14,000 pixels"),
        (encoded(GREY, "PNG")[:-40], "cut short"),
        (b"P5 100000 100000 255\n", "more than 150,000,000 pixels"),
        (png_claiming(13_000, 13_000), "more than 150,000,000 pixels"),
        (png_claiming(10**6, 10**6), "more than 150,000,000 pixels"),
        (b"P2 2 1 9\n3 10", "above its stated largest"),
        (b"P2 2 1 9\n3 x", "whole numbers"),
        (encoded(GREY.convert("F"), "TIFF"), "outside the range from 0 to 1"),
        (b"%!PS-Adobe-3.0 EPSF-3.0\n%%BoundingBox: 0 0 9 9\n", "not a PGM, PNG, BMP or JPEG"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_explained(folder, content, cause):
    with pytest.raises(InputError, match=f"map.pgm: .*{cause}"):
        load(save_map(folder, content))


@given(st.data(), st.integers(1, 65535), st.booleans(), st.sampled_from(["\n", "\r\n"]))
def test_pgm_round_trips(folder, data, maximum, ascii, line_end):
    samples = data.draw(arrays(np.int64, (3, 4), elements=st.integers(0, maximum)))
    (folder / "any.pgm").write_bytes(pgm(samples, maximum, ascii=ascii, line_end=line_end))
    assert read_image(folder / "any.pgm").brightness == pytest.approx(samples / maximum * WHITE, abs=0.501)


@pytest.mark.parametrize("format", ["PPM", "PNG", "BMP", "JPEG", "TIFF", "GIF", "WEBP", "TGA", "PCX"])
@given(data=st.data())
def test_a_damaged_image_raises_only_input_error(folder, format, data):
    (folder / "any.pgm").write_bytes(data.draw(damaged(encoded(GREY.resize((14, 10)), format))))
    with suppress(InputError):
        read_image(folder / "any.pgm")


@given(damaged(YAML.encode()) | st.text("ab:-[]{}&*!|>'\"\\%?#, \n0U", max_size=30).map(YAML.__add__))
def test_damaged_yaml_raises_only_input_error(folder, text):
    with suppress(InputError):
        load_yaml(folder, text)
