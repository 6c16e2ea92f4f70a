"""Converts the checkpoint of granite-4.0-350m to GGUF at Q8_0: convert.py CHECKPOINT OUTPUT.

Ollama cannot import it, since it is labelled as a hybrid of experts and state-space layers, and
llama.cpp's converter needs PyTorch. At this size the model has neither kind of layer, so it is
written as a plain Granite transformer.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401 (Importing it teaches NumPy the checkpoint's type, bfloat16.)
from safetensors.numpy import load_file


def describe_model(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    for add, key in [
        (writer.add_attention_scale, "attention_multiplier"),
        (writer.add_block_count, "num_hidden_layers"),
        (writer.add_context_length, "max_position_embeddings"),
        (writer.add_embedding_length, "hidden_size"),
        (writer.add_embedding_scale, "embedding_multiplier"),
        (writer.add_feed_forward_length, "shared_intermediate_size"),
        (writer.add_head_count, "num_attention_heads"),
        (writer.add_head_count_kv, "num_key_value_heads"),
        (writer.add_layer_norm_rms_eps, "rms_norm_eps"),
        (writer.add_logit_scale, "logits_scaling"),
        (writer.add_residual_scale, "residual_multiplier"),
        (writer.add_rope_freq_base, "rope_theta"),
        (writer.add_vocab_size, "vocab_size"),
    ]:
        add(config[key])
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)


def describe_tokenizer(writer: gguf.GGUFWriter, checkpoint: Path) -> None:
    tokenizer = json.loads((checkpoint / "tokenizer.json").read_bytes())
    added = {token["content"]: token for token in tokenizer["added_tokens"]}
    ids = tokenizer["model"]["vocab"] | {text: token["id"] for text, token in added.items()}
    tokens = sorted(ids, key=ids.get)

    def kind(text: str) -> Any:
        if text not in added:
            return gguf.TokenType.NORMAL
        # A server hides control tokens, and it must see `<tool_call>` to find a call.
        return gguf.TokenType.CONTROL if added[text]["special"] else gguf.TokenType.USER_DEFINED

    writer.add_tokenizer_model("gpt2")
    # llama.cpp knows each rule for splitting words by the first model that used it.
    writer.add_tokenizer_pre("dbrx")
    writer.add_token_list(tokens)
    writer.add_token_types([kind(text) for text in tokens])
    gguf.SpecialVocab(checkpoint, load_merges=True).add_to_gguf(writer, quiet=True)


def tensors(checkpoint: Path, config: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    """Each of the checkpoint's weights, under the name and in the layout that GGUF gives it."""
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.GRANITE, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for name, stored in load_file(checkpoint / "model.safetensors").items():
        weights = stored.astype("float32")
        layer, _, part = name.removesuffix(".weight").partition(".shared_mlp.")
        if part == "input_linear":
            gate, up = weights.reshape(2, -1, config["hidden_size"])
            yield names[f"{layer}.mlp.gate_proj"], gate
            yield names[f"{layer}.mlp.up_proj"], up
        elif part == "output_linear":
            yield names[f"{layer}.mlp.down_proj"], weights
        elif layer.endswith(("q_proj", "k_proj")):
            # Rotary positions turn a head's rows in pairs. The checkpoint holds the first of each
            # pair and then the second of each, and GGUF holds the two side by side.
            halves = weights.reshape(-1, 2, head_size // 2, config["hidden_size"])
            yield names[layer], halves.transpose(0, 2, 1, 3).reshape(weights.shape)
        else:
            yield names[layer], weights


def convert(checkpoint: Path, output: Path) -> None:
    config = json.loads((checkpoint / "config.json").read_bytes())
    writer = gguf.GGUFWriter(output, "granite")
    describe_model(writer, config)
    describe_tokenizer(writer, checkpoint)
    for name, weights in tensors(checkpoint, config):
        # llama.cpp takes the vectors of the norms only as floats.
        form = gguf.GGMLQuantizationType["Q8_0" if weights.ndim == 2 else "F32"]
        writer.add_tensor(f"{name}.weight", gguf.quantize(weights, form), raw_dtype=form)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    convert(Path(sys.argv[1]), Path(sys.argv[2]))
