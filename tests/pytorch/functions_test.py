"""The kinds of function, input and output that can be saved."""

import json
import random
import subprocess
from functools import partial

import numpy
import pytest
import torch
import torch.nn.attention
from reprise_torch import Dim, Function, RepriseError, capture_path
from support import mlp, randn, raw, small_gpt2
from torch import nn


def inspect(build, path):
    return json.loads(subprocess.check_output([build / "tools/reprise", "inspect", "--json", path]))


def test_a_module_runs_at_every_batch_size(recorder, run_saved, path, build):
    model, lines = mlp(), []
    dims = {"x": {0: Dim("batch", range(1, 9))}}
    options = {"dims": dims, "metadata": {"by": "é"}, "progress": lines.append}
    recorder.save(model, {"x": randn(4, 8)}, ["y"], path, **options)

    inputs = [randn(batch, 8) for batch in range(1, 9)]
    assert run_saved(path, *({"x": x} for x in inputs)) == raw(*map(model, inputs))
    described = inspect(build, path)
    assert described["metadata"] == {"by": "é"}
    assert [w["name"] for w in described["weights"]] == [n for n, _ in model.named_parameters()]
    assert any("capturing at 8 shapes" in line for line in lines)
    assert list(path.parent.iterdir()) == [path]


def test_convolutions_keep_their_memory_format(recorder, run_saved, path):
    model = nn.Sequential(nn.Conv2d(3, 16, 3), nn.BatchNorm2d(16), nn.ReLU(), nn.Conv2d(16, 8, 3))
    model = model.eval().half().to("cuda", memory_format=torch.channels_last)
    dims = {"x": {0: Dim("batch", [1, 2, 5])}}
    recorder.save(model, {"x": torch.randn(2, 3, 16, 16).half()}, None, path, dims=dims)

    x = randn(5, 3, 16, 16).half()
    with torch.no_grad():
        assert run_saved(path, {"x": x}) == raw(model(x))


def test_attention_at_many_lengths_saves_each_cubin_once(recorder, run_saved, path):
    def attend(x):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
            return nn.functional.scaled_dot_product_attention(x, x, x)

    dims = {"x": {2: Dim("length", range(8, 14))}}
    recorder.save(attend, {"x": randn(1, 2, 8, 64).half()}, None, path, dims=dims)

    x = randn(1, 2, 11, 64).half()
    assert run_saved(path, {"x": x}) == raw(attend(x))
    document = json.loads(path.read_bytes())
    cubins = [str(document["blobs"][m["blob"]]) for m in document["targets"][0]["modules"]]
    assert len(set(cubins)) == len(cubins)


def test_inputs_go_by_keyword_where_the_names_fit(recorder, run_saved, path):
    def function(a, unused=None, *, b, scale):
        return a - b * scale

    a, b = randn(5), randn(5)
    recorder.save(partial(function, scale=2), {"b": randn(5), "a": randn(5)}, None, path)
    assert run_saved(path, {"b": b, "a": a}) == raw(a - b * 2)


def test_an_lstm_gives_its_nested_outputs(recorder, run_saved, path, build):
    model = nn.LSTM(8, 16, 2).eval().cuda()
    recorder.save(model, {"x": randn(5, 3, 8)}, None, path)

    x = randn(5, 3, 8)
    with torch.no_grad():
        y, (h, c) = model(x)
    assert run_saved(path, {"x": x}) == raw(y, h, c)
    names = [output["name"] for output in inspect(build, path)["outputs"]]
    assert names == ["output0", "output1.0", "output1.1"]


def test_a_transformers_model_is_saved_as_it_comes(recorder, run_saved, path, build):
    model = small_gpt2()
    ids = torch.randint(500, (2, 7), device="cuda")
    recorder.save(model, {"input_ids": ids, "attention_mask": torch.ones_like(ids)}, None, path)

    inputs = {"input_ids": ids.flip(1), "attention_mask": (ids > 100).long()}
    with torch.no_grad(), capture_path():
        assert run_saved(path, inputs)[:1] == raw(model(**inputs).logits)
    assert inspect(build, path)["outputs"][0]["name"] == "logits"


def test_a_compiled_function_keeps_its_own_kernels(recorder, run_saved, path):
    compiled = torch.compile(mlp())
    dims = {"x": {0: Dim("batch", [1, 4, 6])}}
    recorder.save(compiled, {"x": randn(4, 8)}, ["y"], path, dims=dims)

    x = randn(6, 8)
    with torch.no_grad():
        assert run_saved(path, {"x": x}) == raw(compiled(x))
    assert "triton_" in path.read_text()


def test_outputs_may_be_views_inputs_and_repeats(recorder, run_saved, path):
    table = randn(3)

    def function(x):
        y = x * 2
        return {"part": y[1:], "turned": y.T, "same": x, "twice": [y, y], "grad": table, "no": None}

    recorder.save(function, {"x": randn(3, 4)}, None, path)
    x = randn(3, 4)
    assert run_saved(path, {"x": x}) == raw((x * 2)[1:], (x * 2).T, x, x * 2, x * 2, table)


def test_work_on_another_stream_is_kept(recorder, run_saved, path):
    def function(x):
        side, main = torch.cuda.Stream(), torch.cuda.current_stream()
        side.wait_stream(main)
        with torch.cuda.stream(side):
            a = x.sin().exp()
        b = x.cos().exp()
        main.wait_stream(side)
        a.record_stream(main)
        return a + b

    recorder.save(function, {"x": randn(1000)}, None, path)
    x = randn(1000)
    assert run_saved(path, {"x": x}) == raw(function(x))


def test_index_add_needs_no_option(recorder, run_saved, path):
    def function(x, index):
        return x.new_zeros(4, 32).index_add_(0, index, x)

    index = torch.randint(4, (2000,), device="cuda")
    recorder.save(function, {"x": randn(2000, 32), "index": index}, None, path, given_sample=True)

    x = randn(2000, 32)
    (found,) = run_saved(path, {"x": x, "index": index})
    found = torch.frombuffer(bytearray(found), dtype=torch.float).view(4, 32)
    torch.testing.assert_close(found, function(x, index).cpu(), atol=1e-3, rtol=1e-4)


def test_a_float8_buffer_is_a_weight(recorder, run_saved, path, build):
    class Scaled(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("scale", randn(64).to(torch.float8_e4m3fn))

        def forward(self, x):
            return x * self.scale.float()

    model, x = Scaled(), randn(64)
    recorder.save(model, {"x": randn(64)}, None, path, safetensors=True)
    assert run_saved(path, {"x": x}) == raw(model(x))
    assert [w["dtype"] for w in inspect(build, path)["weights"]] == ["float8_e4m3fn"]


def test_a_bundle_shares_its_state(recorder, run_saved, path):
    total, x = torch.zeros(4, device="cuda"), randn(4)

    def add(x):
        total.add_(x)

    functions = {"add": Function(add, {"x": randn(4)}), "get": Function(lambda: total * 2, {})}
    recorder.save_bundle(functions, path, state={"total": total})
    assert run_saved(path, ("add", {"x": x}), ("add", {"x": x}), ("get", {})) == raw(x * 4)


@pytest.mark.parametrize("draw", [nn.Dropout(), lambda x: torch.multinomial(x.softmax(0), 1)])
def test_random_numbers_are_refused_with_the_way_to_pass_noise(recorder, path, draw):
    x = randn(16)
    before = torch.cuda.get_rng_state()
    with pytest.raises(RepriseError, match="draws random numbers.*take noise as an input"):
        recorder.save(draw, {"x": x}, None, path)
    assert torch.equal(before, torch.cuda.get_rng_state())


@pytest.mark.parametrize("draw", [lambda: torch.rand([]), random.random, numpy.random.rand])
def test_random_numbers_on_the_host_are_refused_unless_ignored(recorder, run_saved, path, draw):
    def function(x):
        return x if draw() < 1e-9 else x + 1

    x = randn(4)
    with pytest.raises(RepriseError, match="random numbers on the host"):
        recorder.save(function, {"x": x}, None, path)
    recorder.save(function, {"x": x}, None, path, ignore_host_random=True)
    assert run_saved(path, {"x": x}) == raw(x + 1)


def test_outputs_must_keep_their_order_at_every_shape(recorder, path):
    def function(x):
        return {"b": x * 2, "a": x + 1} if len(x) == 3 else {"a": x + 1, "b": x * 2}

    with pytest.raises(RepriseError, match="in the same order"):
        recorder.save(function, {"x": randn(2)}, None, path, dims={"x": {0: Dim("n", range(1, 5))}})


def test_cudnns_attention_for_one_token_gets_a_tolerance(recorder, path):
    def attend(x):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.CUDNN_ATTENTION):
            return nn.functional.scaled_dot_product_attention(x[:, :, :1], x, x)

    recorder.save(attend, {"x": randn(1, 2, 8, 64).half()}, None, path)
    assert float(json.loads(path.read_bytes())["targets"][0]["sample"]["tolerance"]) == 2e-2


def test_reading_a_value_back_is_refused_with_its_line(recorder, run_saved, path):
    x = randn(4)
    recorder.save(lambda x: x + 1, {"x": x}, None, path)
    with pytest.raises(RepriseError, match=r"functions_test.py:\d+, .* item\(\)"):
        recorder.save(lambda x: x * x.sum().item(), {"x": x}, None, path)
    assert run_saved(path, {"x": x}) == raw(x + 1)


def test_the_functions_own_exception_comes_through(recorder, path):
    def function(x):
        if torch._C._cuda_isCurrentStreamCapturing():
            raise KeyError("mine")
        return x + 1

    with pytest.raises(KeyError, match="mine"):
        recorder.save(function, {"x": randn(4)}, None, path)
    assert not list(path.parent.iterdir())


def test_too_large_a_tensor_is_a_python_error():
    with pytest.raises(RuntimeError, match="cannot allocate"):
        torch.empty(1 << 42, dtype=torch.uint8, device="cuda")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dims": {"y": {0: Dim("n", [4])}}}, "no input 'y'"),
        ({"dims": {"x": {2: Dim("n", [4])}}}, "no axis 2"),
        ({"dims": {"x": {0: Dim("n", [1, 2])}}}, "'n' is 4, which is not in"),
        ({"dims": {"x": {0: Dim("n", range(1 << 30))}}}, "the limit is"),
        ({"check_inputs": [{"x": torch.zeros(5, 8)}]}, r"\[5, 8\], but was declared"),
        ({"metadata": {"version": 1}}, "must be strings"),
        ({"in_place": "x"}, "not one string"),
        ({"safetensor": True}, "no option 'safetensor'"),
    ],
)
def test_a_bad_argument_is_named(recorder, path, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        recorder.save(mlp(), {"x": randn(4, 8)}, None, path, **options)
