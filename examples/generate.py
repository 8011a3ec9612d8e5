"""Streams a chat model's greedy answer, with its keys and values kept in a state.

    pip install 'zimt[hub]' transformers torch onnxscript
    python examples/generate.py "Why is the sky blue?"

The first run converts the checkpoint to ONNX. Only that needs torch.
"""

import argparse
from pathlib import Path

import numpy as np
import transformers

import zimt


def convert(checkpoint, path):
    """Writes a graph from tokens and each layer's past keys and values to the last logits and the present ones."""
    import torch

    model = transformers.AutoModelForCausalLM.from_pretrained(checkpoint, dtype=torch.float32)

    class Step(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model = model

        def forward(self, ids, past):
            cache = transformers.DynamicCache()
            for layer, (keys, values) in enumerate(past):
                cache.update(keys, values, layer)
            logits = self.model(ids, past_key_values=cache, use_cache=True, logits_to_keep=1).logits
            return logits, [(layer.keys, layer.values) for layer in cache.layers]

    ids = torch.zeros((1, 5), dtype=torch.int64)
    with torch.no_grad():
        _, past = Step()(ids[:, :3], [])
    sizes = {1: "seq"}, [({2: "past"}, {2: "past"})] * len(past)
    torch.onnx.export(Step().eval(), (ids, past), path, dynamic_shapes=sizes, dynamo=True, verbose=False)


def generate(model, prompt, most):
    state, ids = model.state(), prompt
    for _ in range(most):
        ids = [int(state(np.array([ids])).argmax())]
        yield ids[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("prompt")
    parser.add_argument("--checkpoint", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="on the hub, or a folder")
    parser.add_argument("--onnx", type=Path, help="where the converted model is kept; by default, in this folder")
    parser.add_argument("--tokens", type=int, default=200, help="the most to generate")
    options = parser.parse_args()

    path = options.onnx or Path(f"{Path(options.checkpoint).name}.onnx")
    if not path.exists():
        convert(options.checkpoint, path)
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.checkpoint)
    chat = [{"role": "user", "content": options.prompt}]
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_dict=True)["input_ids"]
    streamer = transformers.TextStreamer(tokenizer)
    for token in generate(zimt.compile(path), prompt, options.tokens):
        if token == tokenizer.eos_token_id:
            break
        streamer.put(np.array([token]))
    streamer.end()


if __name__ == "__main__":
    main()
