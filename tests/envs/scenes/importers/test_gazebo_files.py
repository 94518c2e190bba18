import gzip
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given

from envs.scenes.sample_files import damaged, load
from envs.scenes.worlds import box, cylinder, link, load_world, model, pose, room, thing, world
from hogwild_envs.errors import InputError
from hogwild_envs.scenes.discovery import content_digest, scene_files
from hogwild_envs.scenes.importers.gazebo.document import MAX_BYTES, MAX_TAGS
from hogwild_envs.scenes.library import open_scenes, usable_scenes
from hogwild_envs.scenes.pack import write_pack

CRATE = thing("crate", box(), "1 2 0.5")
TEXT = world(thing("café", box(), "1 2 0.5"))


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("worlds") / "yard.world"


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.replace("?>", " encoding='UTF-16'?>").encode("utf-16"),
        TEXT.replace("?>", " encoding='UTF-16'?>").encode(),
        TEXT.replace("?>", " encoding='ISO-8859-1'?>").encode("latin-1"),
        TEXT.replace("\n", "\r\n").encode(),
        f"\n  <!-- licence -->\n{TEXT}".encode(),
        TEXT.replace("<sdf", "<!DOCTYPE sdf><?xml-model href='root.xsd'?><sdf xmlns='urn:sdf'").encode(),
        TEXT.replace("<model", f"<!----- old -- {thing('old', box())} -----><model").encode(),
        TEXT.replace("<model", "<plugin><![CDATA[ <!-- ]]></plugin><model").encode(),
        TEXT.replace("1 2 0.5", "\n\t+1.0e0 <!-- y: --> 2\n.5").encode(),
        TEXT.replace("<box>", "<gz:hint/><box ignition:id='1'>").encode(),
        TEXT.replace(">true<", "> True\n<").encode(),
        TEXT.replace(box(), "<box/>").encode(),
        gzip.compress(TEXT.encode()),
    ],
    ids=range(15),
)
def test_other_ways_of_saving_give_the_same_scene(path, content):
    expected = load_world(path, CRATE)
    path.write_bytes(content)
    assert np.array_equal(load(path).walls.segments, expected.walls.segments)


def test_a_folder_of_worlds_is_opened_packed_and_recognised(tmp_path):
    folder = tmp_path / "worlds"
    folder.mkdir()
    text = world(room(), thing("table", cylinder(0.5, 0.1), "2 2 0.7")).encode()
    for name in ("a.world", "b.SDF", "c.world.gz", "d.Sdf.GZ"):
        (folder / name).write_bytes(gzip.compress(text) if name.lower().endswith("gz") else text)
    np.save(folder / "path_0.npy", np.zeros(3))
    library = open_scenes(folder)
    assert [library.name(index) for index in range(len(library))] == ["a", "b", "c", "d"]
    assert load(folder / "d.Sdf.GZ").name == "d"
    assert library.buildings("c.world.gz") == [[2]]

    write_pack(tmp_path / "worlds.h5", usable_scenes(library))
    packed, original = open_scenes(tmp_path / "worlds.h5").load(3), library.load(3)
    assert (packed.source, packed.objects) == ("gazebo", original.objects)
    assert np.array_equal(packed.walls.heights_m, original.walls.heights_m)

    before = content_digest(scene_files(str(folder)))
    (folder / "a.world").write_bytes(text.replace(b"2 2 0.7", b"3 2 0.7"))
    assert content_digest(scene_files(str(folder))) != before


def chain(length):
    frames = (f"<frame name='f{k}' attached_to='f{k + 1}'/>" for k in range(length))
    return "".join(frames) + f"<frame name='f{length}'/>" + model("m", pose("0 0 0", "relative_to='f0'"))


def grating(count):
    return "".join(thing(f"m{k}", box("9 0.01 1"), f"0 0 0 0 0 {k / 300}") for k in range(count))


ENTITIES = "".join(f"<!ENTITY e{k + 1} '{f'&e{k};' * 10}'>" for k in range(9))
BAD_FILES = [
    ("", "is empty"),
    ("resolution 0.02\nfloorplan ( size [16 16 1] )", "not valid XML at line 1"),
    ("<!--\n\n-->" + TEXT.replace("</link>", "</lnk>"), r"not valid XML at line 6 \(mismatched tag"),
    (TEXT[:-20], "not valid XML"),
    ("<robot name='r'/>", "expected <sdf>.*'robot'"),
    (f"<!DOCTYPE sdf [<!ENTITY e0 'ha'>{ENTITIES}]><sdf>&e9;</sdf>", "DOCTYPE"),
    ("<!DOCTYPE sdf [<!ENTITY e SYSTEM 'other.sdf'>]><sdf>&e;</sdf>", "DOCTYPE"),
    ("<!DOCTYPE sdf SYSTEM 'other.dtd'><sdf>&e;</sdf>", "DOCTYPE"),
    ("<sdf><world/><world/></sdf>", "2 worlds"),
    (world(CRATE, "<xacro:shelf x='1'/>"), "template, with 'xacro:shelf'"),
    (world(), "no obstacles"),
    (world(thing("slab", box("20 20 0.2"), "0 0 0")), "no obstacles"),
    (world(CRATE, CRATE), "2 models have the name 'crate'"),
    (world(thing("m", box("1 0 1"))), "model 'm': <size> is '1 0 1'; write numbers above 0"),
    (world(thing("m", cylinder(-1))), "model 'm': <radius> is '-1'"),
    (world(thing("m", box("1 nan 1"))), "model 'm': a number in <size> is 'nan'"),
    (world(thing("m", box("1 1e300 1"))), "model 'm': <size> .* within"),
    (world(thing("m", box(), "0 inf 0")), "model 'm': a number in <pose> is 'inf'"),
    (world(thing("m", box(), "0,5 0 0")), "with a point"),
    (world(thing("m", box(), "0 0 0 0")), "write 6 numbers"),
    (world(thing("m", box(), static="yes")), "<static> is 'yes'"),
    (world(thing("m", "<plane><normal>0 0 0</normal></plane>")), "<normal>"),
    (world(model("m", pose("0 0 0", "rotation_format='wxyz'"))), "`rotation_format` is 'wxyz'"),
    (world(model("m", pose("0 0 0 0 0 0 0", "rotation_format='quat_xyzw'"))), "all zeros"),
    (world(model("m", link(box(), pose("0 0 0", "relative_to='x'")))), "model 'm': .* relative to 'x'"),
    (world(model("m", pose("0 0 0", "relative_to='m'"))), "'m' depends on itself"),
    (world(CRATE, "<state><model name='crate'><scale>1 0 1</scale></model></state>"), "'crate': <scale>"),
    (world(f"<state><model_state name='m'>{pose('1 0 0')}</model_state></state>"), "<model_state> of 'm'"),
    (world(chain(2000)), "in a chain"),
    (world("<model name='m'>" * 5000, "</model>" * 5000), "nested over 64 levels"),
    (world(CRATE, thing("far", box(), "9000 0 0")), "9,000 m across"),
    (world(thing("m", cylinder(1e8))), "sides; the limit"),
    (world(grating(300)), "pairs of its shapes overlap"),
]


@pytest.mark.parametrize(("text", "message"), BAD_FILES, ids=[message for _, message in BAD_FILES])
def test_a_bad_file_is_named_with_its_cause(path, text, message):
    path.write_text(text)
    with pytest.raises(InputError, match=rf"yard\.world: .*{message}"):
        load(path)


def test_oversized_files_are_refused_before_they_are_parsed(path):
    with path.open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    with pytest.raises(InputError, match="larger than the limit of 32 MB"):
        load(path)
    path.write_bytes(gzip.compress(b" " * 2**20) * 1000)
    with pytest.raises(InputError, match="unpacked world is larger"):
        load(path)
    path.write_text(world("<a/>" * MAX_TAGS))
    with pytest.raises(InputError, match="tags"):
        load(path)


@given(content=damaged(world(CRATE, thing("post", cylinder(), "3 0 0.5")).encode()))
def test_a_damaged_file_loads_or_is_refused(path, content):
    path.write_bytes(content)
    with suppress(InputError):
        load(path)
