"""Writes a small Llama model of `transformers` as a GGUF file in f16. llama.cpp's own converter serves as well."""

import argparse
import json
from typing import Any

import gguf
import transformers


def interleaved(weight: Any, heads: int) -> Any:
    """llama.cpp rotates neighbouring rows, where `transformers` rotates the two halves of each head."""
    return weight.unflatten(0, (heads, 2, -1)).transpose(1, 2).flatten(0, 2)


def write_gguf(model: Any, tokenizer: Any, path: str, interleaves: bool = True) -> None:
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])

    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(config.vocab_size)))
    writer.add_token_merges([" ".join(pair) for pair in merges])

    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    heads = {"q_proj": config.num_attention_heads, "k_proj": config.num_key_value_heads} if interleaves else {}
    for name, parameter in model.named_parameters():
        weight, module = parameter.detach(), name.split(".")[-2]
        weight = interleaved(weight, heads[module]) if module in heads else weight
        stored = weight.half() if weight.dim() == 2 else weight.float()
        writer.add_tensor(str(names.get_name(name, [".weight"])), stored.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="a name on Hugging Face, or a folder")
    parser.add_argument("output")
    options = parser.parse_args()
    model = transformers.AutoModelForCausalLM.from_pretrained(options.model)
    write_gguf(model, transformers.AutoTokenizer.from_pretrained(options.model), options.output)


if __name__ == "__main__":
    main()
