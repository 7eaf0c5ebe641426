"""Fetches a small Llama model and writes it as GGUF: `convert.py REPOSITORY FOLDER FILE`.

llama.cpp's own converter needs PyTorch, which is several times the size of the model.
"""

import json
import sys
from pathlib import Path

import gguf
import huggingface_hub
import numpy

FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")


def tensors(path):
    """Each tensor's name and values. NumPy has no bfloat16, which is the top half of a float32."""
    with path.open("rb") as file:
        size = int.from_bytes(file.read(8), "little")
        index = json.loads(file.read(size))
    index.pop("__metadata__", None)
    data = numpy.memmap(path, mode="r", offset=8 + size)
    for name, entry in index.items():
        assert entry["dtype"] == "BF16", entry
        halves = data[slice(*entry["data_offsets"])].view("<u2")
        yield name, (halves.astype("<u4") << 16).view("<f4").reshape(entry["shape"])


def interleaved(weights, heads):
    """llama.cpp rotates neighbouring rows of a head, where the source pairs its two halves."""
    rows = numpy.arange(len(weights)).reshape(heads, 2, -1)
    return weights[rows.transpose(0, 2, 1).ravel()]


def describe(writer, shape):
    writer.add_context_length(shape["max_position_embeddings"])
    writer.add_embedding_length(shape["hidden_size"])
    writer.add_feed_forward_length(shape["intermediate_size"])
    writer.add_block_count(shape["num_hidden_layers"])
    writer.add_head_count(shape["num_attention_heads"])
    writer.add_head_count_kv(shape["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(shape["rms_norm_eps"])
    writer.add_rope_freq_base(shape["rope_theta"])


def add_vocabulary(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text())
    numbers = tokenizer["model"]["vocab"]
    special = {token["content"] for token in tokenizer["added_tokens"]}
    tokens = sorted(numbers, key=numbers.get)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    kinds = gguf.TokenType
    writer.add_token_types([kinds.CONTROL if each in special else kinds.NORMAL for each in tokens])
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer)


def convert(repository, folder, target):
    for name in FILES:
        huggingface_hub.hf_hub_download(repository, name, local_dir=folder)
    shape = json.loads((folder / "config.json").read_text())
    writer = gguf.GGUFWriter(target, "llama")
    describe(writer, shape)
    add_vocabulary(writer, folder)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, shape["num_hidden_layers"])
    heads = {"q_proj": shape["num_attention_heads"], "k_proj": shape["num_key_value_heads"]}
    for name, values in tensors(folder / "model.safetensors"):
        if count := heads.get(name.split(".")[-2]):
            values = interleaved(values, count)
        stored = values.astype("<f2") if values.ndim == 2 else values
        writer.add_tensor(names.get_name(name, try_suffixes=(".weight",)), stored)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
