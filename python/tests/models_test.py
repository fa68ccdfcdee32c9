"""Real models, mostly in small versions, against eager PyTorch."""

import copy
import re

import pytest
import torch
import transformers
from comparison import allocated_bytes
from peers import models

from kerf.torch import Backend


def check(model, sizes, *, training, dynamic=False, tolerance=1e-4, **options):
    eager = model.module.train(training)
    module = copy.deepcopy(eager)
    backend = Backend(**options)
    compiled = torch.compile(module, backend=backend, dynamic=dynamic, fullgraph=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for samples, length in sizes:
            batch = model.batch(samples, length)
            assert models.worst_error(model.step(module, compiled, batch), model.step(eager, eager, batch)) < tolerance
    assert models.share_taken(backend.ops) >= 0.9
    return backend.ops


@pytest.mark.parametrize("name", ["gpt2", "bert"])
def test_a_transformer_trains_with_dropout_and_dynamic_shapes(name):
    check(models.build(name, small=True), [(2, 13), (3, 32)], training=True, dynamic=True)


@pytest.mark.parametrize(("name", "device"), [("gpt2", "cpu"), ("bert", "emu:a100")])
def test_a_transformer_infers(name, device):
    check(models.build(name, small=True), [(2, 13)], training=False, device=device)


def assert_only_products_attention_and_masks(ops):
    allowed = r"(add|b|_grouped_)?mm|grouped_mm_fallback.*|_scaled_dot_product.*|bernoulli|empty"
    assert {name: why for name, why in ops.reasons.items() if not re.fullmatch(allowed, name)} == {}


@pytest.mark.parametrize(
    ("name", "settings"),
    [("llama", {"attention_dropout": 0.1}), ("mixtral", {"output_router_logits": True})],
    ids=["llama", "mixtral"],
)
def test_a_decoder_trains(name, settings):
    model = models.build(name, small=True, use_cache=False, **settings)
    model.module(**model.batch(1, 4))  # The first call installs hooks under a lock, which cannot be traced.
    assert_only_products_attention_and_masks(check(model, [(2, 13)], training=True))


@pytest.mark.parametrize("is_static", [True, False], ids=["static", "growing"])
@pytest.mark.parametrize(("name", "products"), [("llama", "all"), ("mixtral", "faster")])
@torch.no_grad()
def test_a_decoder_decodes(name, products, is_static):
    module, backend = models.build(name, small=True).module.eval(), Backend(products=products)

    def next_token(ids, cache):
        logits = module(ids, past_key_values=cache).logits[:, -1]
        return logits, logits.argmax(1, keepdim=True)

    def decode(step):
        cache = transformers.StaticCache(module.config, 64) if is_static else transformers.DynamicCache()
        ids, seen = next_token(torch.arange(10).view(2, 5), cache)[1], []
        for _ in range(3):
            logits, ids = step(ids, cache)
            seen.append(logits)
        return seen, [(layer.keys, layer.values) for layer in cache.layers]

    compiled = torch.compile(next_token, backend=backend, fullgraph=True)
    torch.testing.assert_close(decode(compiled), decode(next_token), rtol=1e-4, atol=1e-5)
    assert_only_products_attention_and_masks(backend.ops)
    assert bool(backend.ops.left) == (products != "all")
    assert backend.ops.taken["index_copy_"] == (4 if is_static else 0)


def test_a_pretrained_model_runs_on_its_mapped_weights():
    name = "distilbert/distilgpt2"
    model = transformers.AutoModelForCausalLM.from_pretrained(name)
    ids = transformers.AutoTokenizer.from_pretrained(name)("The capital of France is", return_tensors="pt").input_ids
    table = model.get_input_embeddings().weight
    assert table.data_ptr() % table.element_size() != 0

    def logits(ids):
        return model(ids, use_cache=False).logits

    compiled = torch.compile(logits, backend="kerf", fullgraph=True, options={"products": "none"})
    with torch.no_grad():
        torch.testing.assert_close(compiled(ids), logits(ids), rtol=1e-4, atol=1e-4)
        # PyTorch's own products may copy such a weight.
        assert allocated_bytes(compiled, ids) <= allocated_bytes(logits, ids)


def test_resnet_trains():
    # In f32, rounding decides a few of its ReLUs either way, and each of those changes the gradients visibly.
    model = models.build("resnet18")
    model.module.double()
    check(model, [(3, 48)], training=True, tolerance=1e-9)


def test_resnet_infers_with_dynamic_shapes():
    check(models.build("resnet18"), [(2, 64), (5, 97)], training=False, dynamic=True)
