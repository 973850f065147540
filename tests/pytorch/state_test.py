"""What a function writes is kept or refused, and the caller's objects stay as they were."""

import copy

import pytest
import torch
from reprise_torch import RepriseError, capture_path
from support import mlp, randn, raw, small_gpt2
from torch import nn

OPTIMIZERS = {
    "adam": lambda model: torch.optim.Adam(model.parameters(), lr=0.01, capturable=True),
    "fused": lambda model: torch.optim.AdamW(model.parameters(), capturable=True, fused=True),
    "sgd": lambda model: torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9),
}


def trainer(model, optimizer):
    def step(x, y):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        return loss

    return step


def batch():
    return {"x": randn(32, 8), "y": randn(32, 4)}


@pytest.mark.parametrize(("kind", "earlier"), [("adam", 0), ("adam", 2), ("fused", 0), ("sgd", 0)])
def test_a_training_step_gives_pytorchs_losses_and_weights(
    recorder, run_saved, path, kind, earlier
):
    model = mlp()
    optimizer = OPTIMIZERS[kind](model)
    step = trainer(model, optimizer)
    for _ in range(earlier):
        step(**batch())
    before, gradients = raw(*model.parameters()), [p.grad for p in model.parameters()]

    recorder.save(step, batch(), ["loss"], path, state={"model": model, "optimizer": optimizer})
    assert raw(*model.parameters()) == before
    assert all(p.grad is grad for p, grad in zip(model.parameters(), gradients, strict=True))
    assert bool(optimizer.state) == bool(earlier)

    batches = [batch() for _ in range(5)]
    found = run_saved(path, *batches, state=[f"model.{n}" for n, _ in model.named_parameters()])
    losses = [step(**each) for each in batches]
    assert found == raw(*losses, *model.parameters())
    assert raw(*model.parameters()) != before


@pytest.mark.parametrize(("state", "message"), [(None, "calls backward"), ("0.bias", "writes to")])
def test_a_training_step_needs_its_state_declared(recorder, path, state, message):
    model = mlp()
    optimizer = OPTIMIZERS["adam"](model)
    before = raw(*model.parameters())
    with pytest.raises(RepriseError, match=f"{message}.*state="):
        state = state and model.get_parameter(state)
        recorder.save(trainer(model, optimizer), batch(), ["loss"], path, state=state)
    assert raw(*model.parameters()) == before
    assert not optimizer.state and all(p.grad is None for p in model.parameters())


def test_an_optimizer_must_count_on_the_gpu(recorder, path):
    model = mlp()
    optimizer = torch.optim.Adam(model.parameters())
    with pytest.raises(RepriseError, match="capturable=True"):
        recorder.save(trainer(model, optimizer), batch(), None, path, state=[model, optimizer])


def test_state_that_does_not_start_from_zeros_must_exist_first(recorder, path):
    model = mlp()
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1, momentum=0.9, dampening=0.5)
    with pytest.raises(RepriseError, match="make that call before the export"):
        recorder.save(trainer(model, optimizer), batch(), None, path, state=[model, optimizer])
    assert not path.exists()


def decoder(cache_type):
    import transformers

    model = small_gpt2()
    size = {"max_cache_len": 32} if cache_type == "StaticCache" else {}
    cache = getattr(transformers, cache_type)(config=model.config, **size)
    with torch.no_grad():
        model(torch.arange(16, device="cuda")[None], past_key_values=cache)
    return cache, lambda token: model(token, past_key_values=cache).logits


def test_a_decode_step_goes_on_from_its_declared_cache(recorder, run_saved, path):
    cache, decode = decoder("StaticCache")
    tokens = [{"token": torch.tensor([[t]], device="cuda")} for t in (7, 8, 9)]
    recorder.save(decode, tokens[0], ["logits"], path, state=cache)
    assert cache.get_seq_length() == 16

    with torch.no_grad(), capture_path():
        assert run_saved(path, *tokens) == raw(*(decode(**token) for token in tokens))


@pytest.mark.parametrize(
    ("cache_type", "message"),
    [("StaticCache", "writes to 'cache.layers.0"), ("DynamicCache", "replaces it.*StaticCache")],
)
def test_a_decode_step_is_refused_without_one(recorder, path, cache_type, message):
    cache, decode = decoder(cache_type)
    with pytest.raises(RepriseError, match=message):
        recorder.save(decode, {"token": torch.tensor([[7]])}, ["logits"], path)
    assert cache.get_seq_length() == 16


def test_a_write_to_an_input_is_kept(recorder, run_saved, path):
    def function(cache, x):
        cache[1] = x
        return cache.sum(0)

    examples = {"cache": randn(3, 4), "x": randn(4)}
    before = raw(*examples.values())
    with pytest.raises(RepriseError, match=r"in_place=\['cache'\]"):
        recorder.save(function, examples, None, path)
    recorder.save(function, examples, None, path, in_place=["cache"])
    assert raw(*examples.values()) == before

    cache, x = randn(3, 4), randn(4)
    assert run_saved(path, {"cache": cache, "x": x}) == raw(function(cache, x), cache)


@pytest.mark.parametrize(
    "norm", [nn.BatchNorm1d(8), nn.InstanceNorm1d(8, track_running_stats=True)], ids=type
)
def test_running_statistics_are_not_trained_by_mistake(recorder, path, norm):
    norm = copy.deepcopy(norm).cuda()
    before = raw(*norm.buffers())
    with pytest.raises(RepriseError, match=r"writes to .*model.eval\(\)"):
        recorder.save(norm, {"x": randn(4, 8, 5)}, None, path)
    assert raw(*norm.buffers()) == before


def test_a_triton_kernels_write_is_refused_and_undone(recorder, run_saved, path):
    from triton_kernels import accumulate

    total, x = torch.zeros(16, device="cuda"), randn(16)

    def function(x):
        accumulate[(1,)](total, x, 16)
        return x + 1

    with pytest.raises(RepriseError, match="writes to 'total'"):
        recorder.save(function, {"x": x}, None, path)
    recorder.save(function, {"x": x}, None, path, state=total)
    assert not total.any()
    assert run_saved(path, {"x": x}, {"x": x}, state=["state"])[2:] == raw(x * 2)


def test_weights_that_are_replaced_through_data_are_put_back(recorder, path):
    weight = nn.Parameter(randn(4))
    before = raw(weight)

    def function(x):
        weight.data = weight.data - x
        return weight * 2

    with pytest.raises(RepriseError, match="replaces it"):
        recorder.save(function, {"x": randn(4)}, None, path, state=weight)
    assert raw(weight) == before


def test_a_counter_on_the_host_is_refused_and_put_back(recorder, path):
    count = 0

    def function(x):
        nonlocal count
        count += 1
        return x * (1 if count < 1000 else 2)

    with pytest.raises(RepriseError, match="the Python number 'count'"):
        recorder.save(function, {"x": randn(4)}, None, path)
    assert count == 0


def test_tensors_that_a_module_only_caches_are_no_state(recorder, run_saved, path):
    class Caching(nn.Module):
        table = None

        def forward(self, x):
            if self.table is None:
                self.table = torch.tensor([1.0, 2.0, 3.0]).cuda()
            self.last = x * self.table
            return self.last + 1

    model, x = Caching(), randn(3)
    recorder.save(model, {"x": randn(3)}, None, path)
    assert model.table is None and not hasattr(model, "last")
    assert run_saved(path, {"x": x}) == raw(model(x))


def test_the_first_input_is_not_frozen_into_the_file(recorder, path):
    first = []

    def function(x):
        if not first:
            first.append(x.clone())
        return x - first[0]

    with pytest.raises(RepriseError, match="is not as eager PyTorch"):
        recorder.save(function, {"x": randn(4)}, None, path)
    assert not first and not path.exists()
