"""Saves a Hugging Face causal language model as a bundle of `prefill` and `decode`."""

import argparse
import sys
from pathlib import Path

import torch
import transformers
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

sys.path.append(str(Path(__file__).resolve().parent.parent / "pytorch"))

from reprise_torch import Dim, Function, Recorder, RepriseError  # noqa: E402

# For one token, cuDNN's attention adds with atomics, so one prompt could get several answers.
REPEATABLE_ATTENTION = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


class Conversation:
    """A model and its cache. Both functions give the next token's logits, as float32."""

    def __init__(self, model: transformers.PreTrainedModel, context: int) -> None:
        self.model = model
        self.cache = transformers.StaticCache(config=model.config, max_cache_len=context)
        with torch.no_grad():  # the cache makes its tensors on first use
            self.decode(torch.zeros(1, dtype=torch.long, device=model.device))
            self.cache.reset()

    def prefill(self, ids: Tensor) -> Tensor:
        """Starts again, from a prompt."""
        self.cache.reset()
        return self.decode(ids)

    def decode(self, ids: Tensor) -> Tensor:
        """Goes on from the tokens so far."""
        with sdpa_kernel(REPEATABLE_ATTENTION):
            result = self.model(
                ids[None], past_key_values=self.cache, use_cache=True, logits_to_keep=1
            )
        return result.logits[0, -1].float()


def export(recorder: Recorder, conversation: Conversation, max_prompt: int, path: Path) -> None:
    model = conversation.model
    vocabulary = model.get_input_embeddings().num_embeddings
    ids = torch.randint(vocabulary, (max_prompt,), generator=torch.Generator().manual_seed(0))
    usual = min(16, max_prompt)
    ends = model.generation_config.eos_token_id
    ends = [] if ends is None else [ends] if isinstance(ends, int) else ends
    length = Dim("length", range(1, max_prompt + 1))

    recorder.save_bundle(
        {
            "prefill": Function(
                conversation.prefill, {"ids": ids[:usual]}, ["logits"], {"ids": {0: length}}
            ),
            "decode": Function(conversation.decode, {"ids": ids[:1]}, ["logits"]),
        },
        path,
        state={"cache": conversation.cache},
        metadata={
            "context": str(conversation.cache.get_max_length()),
            "vocabulary": str(vocabulary),
            "end_tokens": " ".join(map(str, ends)),
        },
        check_calls=[
            call
            for count in (max_prompt, 1, usual)
            for call in (("prefill", {"ids": ids[:count]}), ("decode", {"ids": ids[-1:]}))
        ],
        given_sample=True,  # the ids are random, so they give nothing away
        safetensors=True,
        uses_no_textures=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on the Hugging Face hub, or a folder")
    parser.add_argument("file", type=Path, help="the JSON file to write; the weights go beside it")
    parser.add_argument("--shim", type=Path, required=True, help="libpytorch_shim.so")
    parser.add_argument("--max-prompt", type=int, default=128, help="the longest prompt, in tokens")
    parser.add_argument("--context", type=int, default=512, help="the most tokens in the cache")
    parser.add_argument("--dtype", choices=["float16", "bfloat16", "float32"], default="float16")
    options = parser.parse_args()
    if not 0 < options.max_prompt < options.context:
        parser.error("--max-prompt must be at least 1, and less than --context")
    config = transformers.AutoConfig.from_pretrained(options.model)
    positions = getattr(config, "max_position_embeddings", options.context)
    if options.context > positions:
        parser.error(f"--context is {options.context}, but the model has {positions} positions")

    recorder = Recorder(options.shim)
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model, dtype=options.dtype)
    conversation = Conversation(model.eval().cuda(), options.context)
    try:
        export(recorder, conversation, options.max_prompt, options.file)
    except RepriseError as error:
        sys.exit(f"cannot export {options.model}: {error}")


if __name__ == "__main__":
    main()
