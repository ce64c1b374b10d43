"""SigLIP's text tower, which puts words in the space of its pictures' pooled outputs."""

import itertools
from collections.abc import Sequence

import numpy as np
import tensorflow as tf
from tokenizers import Tokenizer

from fewshot_tf.backbones.pretrained.architecture import text_architecture
from fewshot_tf.backbones.pretrained.hub import Checkpoint
from fewshot_tf.backbones.pretrained.transformer import (
    TransformerBlock,
    dense,
    layer_norm,
    load_torch_layer,
    normalised,
    projected,
)
from fewshot_tf.backbones.torch_weights import torch_weights
from pipelines.errors import UserError
from pipelines.progress import progress_bar

TEXTS_AT_ONCE, LONGEST_TEXT = 16, 2000


def embed_texts(checkpoint: Checkpoint, texts: Sequence[str], precision: str = "float32") -> np.ndarray:
    """`[texts, width]`, at the length that makes a product with a unit picture vector SigLIP's logit."""
    config = checkpoint.config.get("text_config", {})
    shape = text_architecture(checkpoint.config)
    length = config.get("max_position_embeddings", 64)
    words, places = np.unique(token_numbers(checkpoint, texts, length), return_inverse=True)
    blocks = [TransformerBlock(shape) for _ in range(shape.depth)]
    norm = layer_norm("norm", shape.epsilon)
    head = dense(config.get("projection_size") or shape.width, "head")
    for layer in (*blocks, norm, head):
        layer.build((None, shape.width))
    with torch_weights(checkpoint.weights(), checkpoint.name) as weights:
        table = weights.rows("text_model.embeddings.token_embedding.weight", words.tolist(), shape.width)
        positions = weights.take("text_model.embeddings.position_embedding.weight", (length, shape.width))
        for number, block in enumerate(blocks):
            block.load_torch(weights, f"text_model.encoder.layers.{number}")
        load_torch_layer(norm, weights, "text_model.final_layer_norm")
        load_torch_layer(head, weights, "text_model.head")
        scale = np.exp(weights.take("logit_scale", (1,)))

    @tf.function(input_signature=[tf.TensorSpec([None, shape.width])], autograph=False)
    def pooled(rows: tf.Tensor) -> tf.Tensor:
        for block in blocks:  # the last place speaks for the text, even where it is padding
            rows = block.step(rows, length, precision, only=length - 1 if block is blocks[-1] else None)
        return tf.math.l2_normalize(projected(head, normalised(norm, rows)), axis=1)

    parts = []
    with progress_bar("Reading names", len(texts), "name") as bar:
        for first in range(0, len(texts), TEXTS_AT_ONCE):
            tokens = table[places[first : first + TEXTS_AT_ONCE]] + positions
            parts.append(pooled(tokens.reshape(-1, shape.width)))
            bar.update(len(tokens))
    return scale * np.concatenate(parts)


def token_numbers(checkpoint: Checkpoint, texts: Sequence[str], length: int) -> np.ndarray:
    """`[texts, length]`, as SigLIP was trained: in lower case, with an end mark, and padded."""
    file = checkpoint.tokenizer()
    try:
        tokenizer = Tokenizer.from_file(str(file)).compile()
        encodings = [tokenizer.encode(text[:LONGEST_TEXT].lower()) for text in texts]
    except Exception as error:  # the library raises nothing narrower
        raise UserError(f"{file} cannot be read as a tokenizer ({error}). Download it again.") from error
    rows = []
    for encoding in encodings:
        *words, end = itertools.compress(encoding.ids, encoding.attention_mask)
        # SigLIP 2's tokenizer brings its own padding, and the first SigLIP pads with the end mark.
        padding = encoding.ids[-1]
        rows.append([*words[: length - 1], end, *[padding] * length][:length])
    return np.array(rows)
