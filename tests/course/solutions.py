"""A solution to each exercise of docs/exercises. Try yours first."""

import math

import torch
import torch.nn.functional as F

from minibert.model import Attention


def split_pieces(word, vocabulary):
    pieces = []
    while word:
        prefix = "##" if pieces else ""
        lengths = [length for length in range(1, len(word) + 1) if prefix + word[:length] in vocabulary]
        if not lengths:
            return ["[UNK]"]
        length = max(lengths)
        pieces.append(prefix + word[:length])
        word = word[length:]
    return pieces


def encode(first, second, vocabulary):
    tokens, segments = ["[CLS]"], [0]
    for segment, words in enumerate([first] if second is None else [first, second]):
        pieces = [piece for word in words for piece in split_pieces(word, vocabulary)]
        tokens += [*pieces, "[SEP]"]
        segments += [segment] * (len(pieces) + 1)
    return [vocabulary[token] for token in tokens], segments


def embed(embeddings, batch, tap):
    word = tap("word", embeddings.word(batch.ids))
    position = tap("position", embeddings.position(batch.positions))
    segment = tap("segment", embeddings.segment(batch.segments))
    return embeddings.norm(word + position + segment)


def attention(qkv, batch, dropout, tap=lambda name, value: value):
    outputs = []
    for sequence in qkv.split(batch.lengths):
        query = tap("query", sequence[:, 0].transpose(0, 1))
        key = tap("key", sequence[:, 1].transpose(0, 1))
        value = tap("value", sequence[:, 2].transpose(0, 1))
        scores = tap("scores", query @ key.mT / math.sqrt(query.shape[-1]))
        weights = tap("weights", scores.softmax(dim=-1))
        heads = tap("heads", F.dropout(weights, dropout) @ value)
        outputs.append(heads.transpose(0, 1))
    return torch.cat(outputs)


def run_layer(layer, x, batch, tap):
    attended = tap("attention_output", layer.attention(x, batch))
    stream = tap("after_attention", layer.attention_norm(x + attended))
    widened = tap("pre_activations", layer.feed_forward.expand(stream))
    activations = tap("activations", F.gelu(widened))
    narrowed = tap("feed_forward_output", layer.feed_forward.contract(activations))
    return layer.feed_forward_norm(stream + narrowed)


def mlm_logits(network, x, tap):
    transformed = tap("transformed", network.mlm.norm(F.gelu(network.mlm.dense(x))))
    return transformed @ network.encoder.embeddings.word.weight.T + network.mlm.bias


def nsp_logits(network, x, batch, tap):
    pooled = tap("pooled", network.pooler.dense(x[batch.first_rows]).tanh())
    return network.nsp(pooled)


def mask(ids, is_special, mask_id, vocab_size):
    is_picked = ~is_special & (torch.rand(len(ids)) < 0.15)
    draws = torch.rand(len(ids))
    masked = ids.clone()
    masked[is_picked & (draws < 0.8)] = mask_id
    is_swapped = is_picked & (draws >= 0.9)
    masked[is_swapped] = torch.randint(vocab_size, ids.shape)[is_swapped]
    return masked, is_picked.nonzero().flatten()


def mlm_loss(network, masked, rows, targets):
    logits, _ = network(masked, rows)
    return F.cross_entropy(logits, targets)


def train_step(network, optimizer, masked, rows, targets):
    optimizer.zero_grad()
    mlm_loss(network, masked, rows, targets).backward()
    torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
    optimizer.step()


def rotate(x, positions):
    size = x.shape[-1]
    speeds = 1 / 10000 ** (2 * torch.arange(size // 2) / size)
    angles = positions[:, None, None] * speeds
    a, b = x.chunk(2, dim=-1)
    return torch.cat([a * angles.cos() - b * angles.sin(), a * angles.sin() + b * angles.cos()], dim=-1)


class RotaryAttention(Attention):
    def forward(self, x, batch, rows=None):
        query, key, value = self.qkv(x).unflatten(-1, (3, self.heads, -1)).unbind(1)
        qkv = torch.stack([rotate(query, batch.positions), rotate(key, batch.positions), value], dim=1)
        heads = self.kernel(qkv, batch, self.dropout if self.training else 0.0)
        if rows is not None:
            heads = heads[rows]
        return self.output(heads.flatten(1))
