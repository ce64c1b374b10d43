"""Tiny random models of each family, saved as `transformers` saves them."""

import json
import string
import zlib

import numpy as np
from safetensors.numpy import save_file

WIDTH, DEPTH, PATCH, GRID, WORDS, LENGTH = 16, 4, 8, 4, 32, 24
SIZES = {"hidden_size": WIDTH, "num_hidden_layers": DEPTH, "num_attention_heads": 2, "intermediate_size": 24}
VISION = SIZES | {"patch_size": PATCH, "image_size": PATCH * GRID}
CONFIGS = {
    "dinov2": {"model_type": "dinov2", **VISION},
    "dinov2-swiglu": {"model_type": "dinov2", **VISION, "use_swiglu_ffn": True},
    "vit": {"model_type": "vit", **VISION, "qkv_bias": False},
    "siglip": {
        "model_type": "siglip",
        "vision_config": VISION,
        "text_config": SIZES | {"vocab_size": WORDS, "max_position_embeddings": LENGTH},
    },
}
TEXTS = ["A red thing.", "cat", "a text that is far too long to be read to its end"]


def pattern(side):
    return (np.arange(side * side * 3).reshape(1, side, side, 3) ** 2 // 9973 % 256).astype(np.uint8)


def save_tiny_model(name, folder):
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(CONFIGS[name]))
    shapes = _siglip() if name == "siglip" else _with_class_token(name)
    save_file({key: _random(key, shape) for key, shape in shapes.items()}, folder / "model.safetensors")
    if name == "siglip":
        (folder / "tokenizer.json").write_text(json.dumps(_tokenizer()))
    return folder


def _random(name, shape):
    values = np.random.RandomState(zlib.crc32(name.encode())).normal(size=shape)
    if name.endswith("weight") and len(shape) > 1:
        return (values / np.sqrt(np.prod(shape[1:]))).astype(np.float32)
    return (0.1 * values + name.endswith(("weight", "lambda1", "logit_scale"))).astype(np.float32)


def _layers(prefix, layers):
    return {
        f"{prefix}{name}.{part}": own
        for name, shape in layers.items()
        for part, own in (("weight", shape), ("bias", shape[:1]))
    }


def _with_class_token(name):
    square, norm = (WIDTH, WIDTH), (WIDTH,)
    block = {f"attention.attention.{part}": square for part in ("query", "key", "value")}
    block |= {"attention.output.dense": square} | {
        "dinov2": {"mlp.fc1": (64, WIDTH), "mlp.fc2": (WIDTH, 64)},
        "dinov2-swiglu": {"mlp.weights_in": (96, WIDTH), "mlp.weights_out": (WIDTH, 48)},
        "vit": {"intermediate.dense": (24, WIDTH), "output.dense": (WIDTH, 24)},
    }[name]
    block |= dict.fromkeys(
        ("layernorm_before", "layernorm_after") if name == "vit" else ("norm1", "norm2"), norm
    )
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 1 + GRID**2, WIDTH),
    }
    shapes |= _layers(
        "", {"embeddings.patch_embeddings.projection": (WIDTH, 3, PATCH, PATCH), "layernorm": norm}
    )
    for number in range(DEPTH):
        shapes |= _layers(f"encoder.layer.{number}.", block)
        if name != "vit":
            shapes |= {f"encoder.layer.{number}.layer_scale{n}.lambda1": norm for n in (1, 2)}
    if name != "vit":
        return shapes
    return {
        f"vit.{key}": shape
        for key, shape in shapes.items()
        if not key.endswith(("query.bias", "key.bias", "value.bias"))
    }


def _siglip():
    square, norm = (WIDTH, WIDTH), (WIDTH,)
    network = {"mlp.fc1": (24, WIDTH), "mlp.fc2": (WIDTH, 24)}
    block = {f"self_attn.{part}_proj": square for part in ("q", "k", "v", "out")}
    block |= network | {"layer_norm1": norm, "layer_norm2": norm}
    shapes = {
        "logit_scale": (1,),
        "logit_bias": (1,),
        "vision_model.embeddings.position_embedding.weight": (GRID**2, WIDTH),
        "vision_model.head.probe": (1, 1, WIDTH),
        "vision_model.head.attention.in_proj_weight": (3 * WIDTH, WIDTH),
        "vision_model.head.attention.in_proj_bias": (3 * WIDTH,),
        "text_model.embeddings.token_embedding.weight": (WORDS, WIDTH),
        "text_model.embeddings.position_embedding.weight": (LENGTH, WIDTH),
    }
    ends = {"embeddings.patch_embedding": (WIDTH, 3, PATCH, PATCH), "post_layernorm": norm}
    shapes |= _layers("vision_model.", ends) | _layers(
        "text_model.", {"final_layer_norm": norm, "head": square}
    )
    shapes |= _layers("vision_model.head.", network | {"attention.out_proj": square, "layernorm": norm})
    for tower in ("vision_model", "text_model"):
        for number in range(DEPTH):
            shapes |= _layers(f"{tower}.encoder.layers.{number}.", block)
    return shapes


def _tokenizer():
    """One token a letter."""
    pieces = ["<pad>", "</s>", "<unk>", "▁", *string.ascii_lowercase]
    text, end = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "</s>", "type_id": 0}}
    return {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "always", "split": True},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [text, end],
            "pair": [text, end, {"Sequence": {"id": "B", "type_id": 0}}, end],
            "special_tokens": {"</s>": {"id": "</s>", "ids": [1], "tokens": ["</s>"]}},
        },
        "model": {"type": "Unigram", "unk_id": 2, "vocab": [[piece, -1.0] for piece in pieces]},
    }
