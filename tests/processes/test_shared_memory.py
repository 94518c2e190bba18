"""Tensors and arrays that are pickled for a child stay one memory with the parent's."""

import pickle

import pytest
import torch

from hogwild.processes.shared_memory import (
    ArraySpec,
    SharedArrays,
    nameless_shared_memory,
    pickle_shared,
    unpickle_shared,
)


def sent(value):
    return unpickle_shared(*pickle_shared(value))


@pytest.mark.parametrize("dtype", [torch.float32, torch.int64, torch.uint8])
def test_views_of_one_tensor_take_one_descriptor_and_keep_their_places(dtype):
    whole = torch.arange(12).to(dtype).reshape(3, 4).share_memory_()
    views = [whole, whole[1], whole.T[2:], whole[0, 0], whole[:0]]
    content, descriptors = pickle_shared(views)
    theirs = unpickle_shared(content, descriptors)
    assert len(descriptors) == 1
    theirs[1] += 100
    whole[0, 0] = 7
    assert whole[1].tolist() == [104, 105, 106, 107]
    assert all(map(torch.equal, views, theirs))


def test_a_module_keeps_its_parameters():
    model = torch.nn.Linear(2, 1).share_memory()
    theirs = sent(model)
    torch.nn.init.ones_(theirs.weight)
    assert model.weight.tolist() == [[1, 1]] and isinstance(theirs.weight, torch.nn.Parameter)


def test_a_program_that_shares_by_file_name_keeps_its_choice():
    torch.multiprocessing.set_sharing_strategy("file_system")
    try:
        with nameless_shared_memory():
            counter = torch.zeros(1).share_memory_()
        view = counter.numpy()
        sent(counter).add_(1)
        assert view[0] == 1 and torch.multiprocessing.get_sharing_strategy() == "file_system"
    finally:
        torch.multiprocessing.set_sharing_strategy("file_descriptor")


@pytest.mark.parametrize("on_disk", [False, True])
def test_arrays_are_shared_and_have_no_name(tmp_path, on_disk):
    shapes = {"flags": ArraySpec((3,), "bool"), "values": ArraySpec((2, 2), "float64")}
    arrays = SharedArrays(shapes, tmp_path if on_disk else None)
    sent(arrays)["values"][1] = 5
    assert arrays["values"].tolist() == [[0, 0], [5, 5]] and not arrays["flags"].any()
    assert not list(tmp_path.iterdir())
    with pytest.raises(TypeError, match="pickle_shared"):
        pickle.dumps(arrays)
