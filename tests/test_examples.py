import runpy
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import zimt

EXAMPLES = Path(__file__).parents[1] / "examples"


def test_embed_agrees_with_onnxruntime_on_each_sentence_alone():
    folder = Path(snapshot_download("Xenova/all-MiniLM-L6-v2", allow_patterns=["tokenizer.json", "onnx/model.onnx"]))
    sentences = ["a pet", "Stocks fell sharply on Monday morning.", "The cat sleeps."]
    embeddings = runpy.run_path(str(EXAMPLES / "embed.py"))["embed"](folder, sentences)
    session = onnxruntime.InferenceSession(folder / "onnx/model.onnx")
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.no_padding()
    for sentence, embedding in zip(sentences, embeddings, strict=True):
        ids = np.array([tokenizer.encode(sentence).ids])
        (states,) = session.run(None, {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0})
        mean = states[0].mean(0)
        np.testing.assert_allclose(embedding, mean / np.linalg.norm(mean), atol=1e-5)


def test_generate_gives_the_greedy_tokens_of_transformers(tmp_path):
    torch, transformers, _ = map(pytest.importorskip, ["torch", "transformers", "onnxscript"])
    torch.manual_seed(0)
    sizes = {"hidden_size": 64, "intermediate_size": 96, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = transformers.LlamaConfig(vocab_size=300, num_hidden_layers=2, initializer_range=0.3, **sizes)
    peer = transformers.LlamaForCausalLM(config).eval()
    peer.save_pretrained(tmp_path)
    example, prompt = runpy.run_path(str(EXAMPLES / "generate.py")), [5, 17, 250, 42]
    example["convert"](tmp_path, tmp_path / "step.onnx")
    expected = peer.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False, eos_token_id=None)
    tokens = list(example["generate"](zimt.compile(tmp_path / "step.onnx"), prompt, 20))
    np.testing.assert_array_equal(tokens, expected[0, len(prompt) :])
