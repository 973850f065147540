"""A file holds no byte of a tensor that the function does not read."""

import pytest
import torch
from reprise_torch import Dim
from support import holds_mark, marked, mlp, randn, raw


def test_the_mark_is_found_where_it_is_read(recorder, path):
    table = marked(8)
    recorder.save(lambda x: x + table, {"x": randn(8)}, None, path)
    assert holds_mark(path)


@pytest.mark.parametrize("size", [8, 64, 512, 4096])
def test_a_lambda_round_a_model_takes_no_neighbour(recorder, run_saved, path, size):
    live = [marked(size, 8) for _ in range(8)]
    model, constant = mlp(), randn(4)
    live += [marked(size, 8) @ marked(8, 16) * 0 + marked(1) for _ in range(8)]  # through cuBLAS
    del live[::2]
    model.register_buffer("unread", marked(size))
    recorder.save(lambda x: model(x) + constant, {"x": marked(size, 8)}, None, path)

    assert not holds_mark(path)
    x = randn(size, 8)
    assert run_saved(path, {"x": x}) == raw(model(x) + constant)


@pytest.mark.parametrize("part", [lambda t: t[3:6], lambda t: t[:, 2:5], lambda t: t[::3, ::2].T])
def test_only_the_part_of_a_tensor_that_is_read_is_saved(recorder, run_saved, path, part):
    table = marked(12, 8)
    part(table).normal_()

    def function(x):
        return x + part(table) + torch.zeros_like(table).sum()

    recorder.save(function, {"x": randn(1)}, None, path)
    assert not holds_mark(path)
    x = randn(1)
    assert run_saved(path, {"x": x}) == raw(function(x))


def test_a_part_that_grows_with_the_shape_is_saved_at_its_largest(recorder, run_saved, path):
    table = torch.cat([randn(9), marked(20)])
    dims = {"x": {0: Dim("n", range(1, 10))}}
    recorder.save(lambda x: x + table[: len(x)], {"x": randn(2)}, None, path, dims=dims)

    assert not holds_mark(path)
    x = randn(9)
    assert run_saved(path, {"x": x}) == raw(x + table[:9])


def test_a_cache_from_empty_holds_nothing_of_a_freed_tensor(recorder, path):
    marked(1024)
    cache = torch.empty(256, 4, device="cuda")

    def function(x):
        cache[0] = x

    recorder.save(function, {"x": randn(4)}, None, path, state=cache)
    assert not holds_mark(path)


def test_the_callers_integers_are_saved_only_on_request(recorder, path):
    ids = marked(16).view(torch.int32)
    recorder.save(lambda ids: ids + 1, {"ids": ids}, None, path)
    assert not holds_mark(path)
    recorder.save(lambda ids: ids + 1, {"ids": ids}, None, path, given_sample=True)
    assert holds_mark(path)
