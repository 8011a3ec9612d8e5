"""Ranks sentences by how near their MiniLM embeddings are to a query's.

pip install 'zimt[hub]' 'tokenizers<1'
python examples/embed.py "a pet" "The cat sleeps." "Stocks fell on Monday."
"""

import argparse
from pathlib import Path

import numpy as np
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import zimt

MOST_TOKENS = 256


@zimt.jit
def pooled(states, mask):
    """The mean of each sentence's tokens, at unit length."""
    total = np.where(mask[:, :, None] == 1, states, 0).sum(1)
    return total / np.sqrt((total * total).sum(-1, keepdims=True))


def embed(folder, sentences):
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MOST_TOKENS)
    encoded = tokenizer.encode_batch(sentences)
    ids, mask = np.array([x.ids for x in encoded]), np.array([x.attention_mask for x in encoded])
    model = zimt.compile(folder / "onnx/model.onnx")
    outputs = model.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
    return pooled(outputs["last_hidden_state"], mask)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("query")
    parser.add_argument("sentences", nargs="+")
    parser.add_argument("--model", default="Xenova/all-MiniLM-L6-v2", help="on the hub, or a folder")
    options = parser.parse_args()

    folder = Path(options.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(options.model, allow_patterns=["tokenizer.json", "onnx/model.onnx"]))
    query, *others = embed(folder, [options.query, *options.sentences])
    for similarity, sentence in sorted(zip(np.dot(others, query), options.sentences, strict=True), reverse=True):
        print(f"{similarity:6.3f}  {sentence}")


if __name__ == "__main__":
    main()
