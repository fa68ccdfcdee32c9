"""GPT-2, BERT, ResNet-18, Llama and Mixtral from their usual libraries, with random weights, in full or small."""

import re
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torchvision
import transformers

from kerf.torch import OpCounts

# Products, attention, convolution, pooling, and the drawing of random masks.
_OTHER_KINDS = r"(add|b)?mm$|_scaled_dot_product|convolution|max_pool|bernoulli|empty"


@dataclass
class Model:
    module: torch.nn.Module
    # From the module, or a compiled one, and a batch: the loss and the logits.
    forward: Callable[[Any, dict[str, torch.Tensor], bool], tuple[torch.Tensor | None, torch.Tensor]]
    # From the number of samples, and their tokens or their pixels on a side.
    batch: Callable[[int, int], dict[str, torch.Tensor]]

    def step(self, module: torch.nn.Module, call: Any, batch: dict[str, torch.Tensor]) -> dict[str, Any]:
        """Forward, and backward if the module is training, with fixed dropout. Returns all that this computes."""
        module.zero_grad()
        torch.manual_seed(2)
        with torch.set_grad_enabled(module.training):
            loss, logits = self.forward(call, batch, module.training)
        if loss is None:
            return {"logits": logits}
        torch.autograd.backward(loss)
        gradients = {name: parameter.grad for name, parameter in module.named_parameters()}
        return {"loss": loss, "logits": logits, **gradients, **dict(module.named_buffers())}


def _language_model(module: Any, pads: bool) -> Model:
    def batch(samples: int, tokens: int) -> dict[str, torch.Tensor]:
        ids = torch.randint(module.config.vocab_size, (samples, tokens))
        if not pads:
            return {"input_ids": ids, "labels": ids.clone()}
        is_token = torch.arange(tokens) < torch.randint(tokens // 2, tokens, (samples, 1))
        is_asked = is_token & (torch.arange(tokens) % 7 == 0)
        return {"input_ids": ids, "attention_mask": is_token.long(), "labels": ids.where(is_asked, -100)}

    def forward(call: Any, given: dict[str, torch.Tensor], with_loss: bool) -> tuple[torch.Tensor | None, torch.Tensor]:
        result = call(**{name: one for name, one in given.items() if with_loss or name != "labels"})
        return result.loss, result.logits

    return Model(module, forward, batch)


def _classifier(module: torch.nn.Module, classes: int) -> Model:
    def batch(samples: int, side: int) -> dict[str, torch.Tensor]:
        images = torch.randn(samples, 3, side, side, dtype=next(module.parameters()).dtype)
        return {"images": images, "labels": torch.randint(classes, (samples,))}

    def forward(call: Any, given: dict[str, torch.Tensor], with_loss: bool) -> tuple[torch.Tensor | None, torch.Tensor]:
        logits = call(given["images"])
        return torch.nn.functional.cross_entropy(logits, given["labels"]) if with_loss else None, logits

    return Model(module, forward, batch)


def build(name: str, *, small: bool = False, **settings: Any) -> Model:
    """A small transformer has two narrow layers. ResNet-18 has one size, and is made small by its images."""
    torch.manual_seed(0)
    if name == "resnet18":
        return _classifier(torchvision.models.resnet18(), 1000)
    if small:
        settings = {"num_hidden_layers": 2, "hidden_size": 48, "num_attention_heads": 4, "vocab_size": 211, **settings}
    library: Any = transformers
    if name == "gpt2":
        config = library.GPT2Config(use_cache=False, bos_token_id=0, eos_token_id=0, **settings)
        module = library.GPT2LMHeadModel(config)
        module.loss_type = "ForCausalLM"  # Its default too, but by way of a warning that would break the graph.
        return _language_model(module, pads=False)
    if name in ("llama", "mixtral"):
        settings |= {"intermediate_size": 96, "num_key_value_heads": 2} if small else {}
        config = library.AutoConfig.for_model(name, **settings)
        return _language_model(library.AutoModelForCausalLM.from_config(config), pads=True)
    config = library.BertConfig(**settings, **({"intermediate_size": 96} if small else {}))
    return _language_model(library.BertForMaskedLM(config), pads=True)


def static_cache(module: Any, tokens: int) -> Any:
    return transformers.StaticCache(module.config, tokens)


def worst_error(actual: dict[str, Any], expected: dict[str, Any]) -> float:
    """Of any tensor, as a share of its norm. A gradient that is zero but for rounding is judged by its peers' scale."""
    pairs = [(actual[name].double(), one.double()) for name, one in expected.items() if one is not None]
    floor = 1e-3 * statistics.median(float(one.detach().norm()) for _, one in pairs)
    errors = torch.stack([(mine - one).norm() / one.norm().clamp(min=floor) for mine, one in pairs])
    return float(errors.detach().max())


def share_taken(ops: OpCounts, *, with_views: bool = False) -> float:
    """Every op that PyTorch runs counts against Kerf, but for those that are no pointwise, reduction or layout op."""
    missed = sum(count for name, count in ops.left.items() if not re.match(_OTHER_KINDS, name))
    return ops.taken.total() / (ops.taken.total() + missed + (ops.views.total() if with_views else 0))
