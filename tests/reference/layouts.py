"""Where each family's model in transformers has the values that a trace names.

Each function is given the model's encoder and every module's output for one sequence.
"""

from transformers.models.modernbert.modeling_modernbert import apply_rotary_pos_emb


def bert(encoder, outputs):
    embeddings = encoder.embeddings
    values = _learned_embeddings(embeddings, outputs, segment=embeddings.token_type_embeddings)
    layers = []
    for layer in encoder.encoder.layer:
        attention = layer.attention.self
        joined_heads, weights = outputs[attention]
        qkv = [_by_head(outputs[part], encoder) for part in (attention.query, attention.key, attention.value)]
        modules = {
            "attention_output": layer.attention.output.dense,
            "after_attention": layer.attention.output,
            "pre_activations": layer.intermediate.dense,
            "activations": layer.intermediate,
            "feed_forward_output": layer.output.dense,
            "output": layer.output,
        }
        heads = {"heads": _by_head(joined_heads, encoder)}
        layers.append(_attention(*qkv, attention.scaling, weights) | heads | _outputs_of(modules, outputs))
    return values, layers


def distilbert(encoder, outputs):
    layers = []
    for layer in encoder.transformer.layer:
        attention = layer.attention
        attended, weights = outputs[attention]
        qkv = [_by_head(outputs[part], encoder) for part in (attention.q_lin, attention.k_lin, attention.v_lin)]
        modules = {
            "after_attention": layer.sa_layer_norm,
            "pre_activations": layer.ffn.lin1,
            "activations": layer.ffn.activation,
            "feed_forward_output": layer.ffn.lin2,
            "output": layer.output_layer_norm,
        }
        mixed = {"attention_output": attended[0]}
        layers.append(_attention(*qkv, attention.scaling, weights) | mixed | _outputs_of(modules, outputs))
    return _learned_embeddings(encoder.embeddings, outputs), layers


def modernbert(encoder, outputs):
    embeddings = encoder.embeddings
    x = outputs[embeddings]
    layers = []
    for layer in encoder.layers:
        attended, weights = outputs[layer.attn]
        query, key, value = (_by_head(part, encoder) for part in outputs[layer.attn.Wqkv].chunk(3, dim=-1))
        cos, sin = encoder.rotary_emb(x, x.new_ones(x.shape[:2]).cumsum(1) - 1, layer.attention_type)
        [query], [key] = apply_rotary_pos_emb(query[None], key[None], cos, sin)
        inside = _attention(query, key, value, layer.attn.head_dim**-0.5, weights) | {"attention_output": attended[0]}
        layers.append(inside | _outputs_of({"feed_forward_output": layer.mlp, "output": layer}, outputs))
    return _outputs_of({"word": embeddings.tok_embeddings, "output": embeddings}, outputs), layers


LAYOUTS = {"bert": bert, "roberta": bert, "xlm-roberta": bert, "distilbert": distilbert, "modernbert": modernbert}


def _learned_embeddings(embeddings, outputs, **segment):
    tables = {"word": embeddings.word_embeddings, "position": embeddings.position_embeddings, **segment}
    return _outputs_of(tables | {"output": embeddings}, outputs)


def _outputs_of(modules, outputs):
    return {name: outputs[module][0] for name, module in modules.items()}


def _attention(query, key, value, scaling, weights):
    scores = query @ key.mT * scaling  # No module of transformers gives these.
    return {"query": query, "key": key, "value": value, "scores": scores, "weights": weights[0]}


def _by_head(x, encoder):  # [1, length, hidden] to [heads, length, head_size]
    return x[0].unflatten(-1, (encoder.config.num_attention_heads, -1)).transpose(0, 1)
