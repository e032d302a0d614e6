"""Each exercise's check, with its hints. Most expected values are BERT tiny's, as `transformers` computes them."""

import copy
import functools

import torch
import torch.nn.functional as F

from minibert import Bert, train_steps
from minibert.model import Config, PretrainingModel, modern
from minibert.model.attention import explicit
from tests.course.feedback import compare, follow, require, right
from tests.reference.comparison import GRADIENT_TOLERANCE, load_reference, reference_values

# Two pairs of different lengths, so that a mistake about segments, or about where a sequence ends, shows.
PAIRS = [("Who fell?", "The snowboarder."), ("Was he hurt?", "No, the snow was soft.")]
WORDS = {
    "snow": "A word that is in the vocabulary is one piece: try the longest start first.",
    "a": "A piece may be a single character.",
    "snowboarder": "Take the longest piece each time, and put ## before each but the first, in the look-up too.",
    "unreconstructed": "Start again from the whole rest of the word after each piece.",
    "xqzj": "A piece may be a single character, as ##q is.",
    "☃": "If no piece fits, the word is unknown.",
    "snow☃": "If any part cannot be spelled, [UNK] stands for the whole word, and the pieces found so far are dropped.",
}


@functools.cache
def bert():
    return Bert.load("bert-tiny", device="cpu")


@functools.cache
def theirs():
    """The model in `transformers`, its tokenizer, and the names of its heads."""
    return load_reference("bert-tiny")


@functools.cache
def reference():
    """Each value's tensor for each sequence, under its name in a trace."""
    model, tokenizer, heads = theirs()
    return reference_values(model, heads, [tokenizer(*pair, return_tensors="pt") for pair in PAIRS])


def joined(name):
    """A value for the whole batch, [tokens, size]."""
    return torch.cat(reference()[name])


def new_batch():
    return bert().batch(PAIRS)


def wordpiece(answer):
    _, tokenizer, _ = theirs()
    vocabulary = tokenizer.get_vocab()
    for word, hint in WORDS.items():
        yours, expected = answer.split_pieces(word, vocabulary), tokenizer.tokenize(word)
        require(
            yours == expected, f"The pieces of {word!r} should be {expected}, and yours are {yours}.\n       {hint}"
        )
        right(f"the pieces of {word!r}")

    for first, second in ((["the", "snowboarder", "fell"], None), (["who", "fell", "?"], ["a", "snowboarder"])):
        expected = tokenizer(first, second, is_split_into_words=True)
        tokens = repr(" ".join(expected.tokens()))
        yours = answer.encode(first, second, vocabulary)
        require(isinstance(yours, tuple) and len(yours) == 2, f"encode should return (ids, segments), not {yours}.")
        wanted = {"ids": expected.input_ids, "segments": expected.token_type_ids}
        for name, found in zip(wanted, yours, strict=True):
            require(found == wanted[name], f"The {name} of {tokens} should be {wanted[name]}, and yours are {found}.")
            right(f"the {name} of {tokens}")


@torch.no_grad()
def embeddings(answer):
    hints = {
        "word": "Look up batch.ids in embeddings.word.",
        "position": "Positions start again at 0 in each sequence: use batch.positions.",
        "segment": "The second text of a pair is in segment 1: use batch.segments.",
    }
    steps = {name: (hint, [joined(f"embeddings.{name}")]) for name, hint in hints.items()}
    run = functools.partial(answer.embed, bert().network.encoder.embeddings, new_batch())
    hint = "Add all three, with no scaling, and pass the sum through embeddings.norm."
    follow("embed", run, steps, joined("embeddings.output"), hint)


def attention(answer):
    parting = "Take one sequence at a time. Its [:, {}] is [length, heads, head_size]: transpose that, do not reshape."
    hints = {
        "query": parting.format(0),
        "key": parting.format(1),
        "value": parting.format(2),
        "scores": "Rows are queries and columns are keys. Divide by the square root of head_size, which is 64 here.",
        "weights": "Each row must sum to 1, so take the softmax over the last dimension. Hide no token from another.",
        "heads": "Take the matrix product of the weights and the values, in that order. Give F.dropout its rate.",
    }
    steps = {name: (hint, reference()[f"layers.0.{name}"]) for name, hint in hints.items()}

    def tokens_first(name):  # [tokens, heads, head_size]
        return torch.cat([each.transpose(0, 1) for each in reference()[f"layers.0.{name}"]])

    qkv = torch.stack([tokens_first(name) for name in ("query", "key", "value")], dim=1)
    run = functools.partial(answer.attention, qkv, new_batch(), 0.0)
    hint = "Transpose each sequence's heads to [length, heads, head_size], do not reshape; then join all the sequences."
    follow("attention", run, steps, tokens_first("heads"), hint)

    narrow = qkv[..., :32]
    yours = answer.attention(narrow, new_batch(), 0.0)
    expected = explicit(narrow, new_batch(), 0.0)
    compare("the result for heads of 32 numbers", yours, expected, "Read head_size from the shape of qkv.")
    right("the result for heads of 32 numbers")


@torch.no_grad()
def layer(answer):
    hints = {
        "attention_output": "Attention reads x as it comes. BERT normalises after the sum, not before as GPT-2 does.",
        "after_attention": "Add x to attention's output first, and then apply layer.attention_norm to the sum.",
        "pre_activations": "The feed-forward half reads after_attention, not x.",
        "activations": "Use torch.nn.functional.gelu as it comes: not ReLU, and not the tanh approximation.",
        "feed_forward_output": "This is layer.feed_forward.contract of the activations, before anything is added.",
    }
    steps = {name: (hint, [joined(f"layers.0.{name}")]) for name, hint in hints.items()}
    first_layer = bert().network.encoder.layers[0]
    run = functools.partial(answer.run_layer, first_layer, joined("embeddings.output"), new_batch())
    hint = "The second sum adds after_attention, not x, and has a norm of its own: layer.feed_forward_norm."
    follow("run_layer", run, steps, joined("layers.0.output"), hint)


@torch.no_grad()
def heads(answer):
    model, _, _ = theirs()
    network, x = bert().network, joined("encoder.output")

    transformed = model.cls.predictions.transform(x)
    steps = {"transformed": ("The order is dense, then the exact GELU, then norm.", [transformed])}
    run = functools.partial(answer.mlm_logits, network, x.clone())
    hint = "Multiply by the transposed word embeddings, and add network.mlm.bias. Logits have had no softmax."
    follow("mlm_logits", run, steps, joined("mlm_logits"), hint)

    pooled = torch.cat([model.bert.pooler(each[None]) for each in reference()["encoder.output"]])
    steps = {"pooled": ("Take x[batch.first_rows], apply network.pooler.dense, and then tanh.", [pooled])}
    run = functools.partial(answer.nsp_logits, network, x.clone(), new_batch())
    hint = "Apply network.nsp to the pooled vectors. Logits have had no softmax."
    follow("nsp_logits", run, steps, torch.stack(reference()["nsp_logits"]), hint)


def masking(answer):
    """Right answers may draw their random numbers differently, so this one is held to its rules and its rates."""
    _, tokenizer, _ = theirs()
    torch.manual_seed(0)
    sequences = torch.randint(1000, 2000, (5000, 50))
    sequences[:, 0], sequences[:, -1] = tokenizer.cls_token_id, tokenizer.sep_token_id
    ids = sequences.flatten()
    is_special = ids < 1000

    def draw(ids):
        return answer.mask(ids, is_special.clone(), tokenizer.mask_token_id, len(tokenizer))

    given = ids.clone()
    yours = draw(given)
    is_pair = isinstance(yours, tuple) and [type(each) for each in yours] == [torch.Tensor] * 2
    require(is_pair, "mask should return two tensors: the masked ids, and the rows.")
    masked, rows = yours
    require(given.equal(ids), "mask has changed `ids`, which holds the answers: work on ids.clone().")
    is_like_ids = masked.shape == ids.shape and masked.dtype == ids.dtype
    require(is_like_ids, "The masked ids should come first, with the shape and the dtype of `ids`.")
    is_list = rows.dim() == 1 and rows.dtype == torch.long
    require(is_list, "The rows should be integers, [picked]. From booleans, take .nonzero().flatten().")
    require(len(rows.unique()) == len(rows), "A row is picked twice: draw once for each token.")
    require(not is_special[rows].any(), "A [CLS] or a [SEP] is picked. Pick only where `is_special` is false.")
    is_picked = torch.zeros_like(is_special).index_fill(0, rows, True)
    is_untouched = masked[~is_picked].equal(ids[~is_picked])
    require(
        is_untouched, "A token has changed that is not among the rows: return every picked row, and change no other."
    )
    right("which tokens may change")

    is_masked = masked[rows] == tokenizer.mask_token_id
    is_kept = masked[rows] == ids[rows]
    is_random = ~is_masked & ~is_kept
    one_draw = "Draw one new number for each picked token, and cut its range at 0.8 and 0.9."
    for name, cases, share, hint in (
        ("ordinary tokens that are picked", is_picked[~is_special], 0.15, "The rows include the tokens that stay."),
        ("picked tokens that become [MASK]", is_masked, 0.8, one_draw),
        ("picked tokens that become a random one", is_random, 0.1, one_draw),
    ):
        found = float(cases.float().mean())
        message = f"The share of {name} should be {share:.0%}, and yours is {found:.1%}.\n       {hint}"
        require(abs(found - share) < 0.01, message)
        right(f"the share of {name}")

    is_early = rows < len(ids) / 2
    is_even = abs(is_masked[is_early].float().mean() - is_masked[~is_early].float().mean()) < 0.05
    require(is_even, f"A token's fate should not depend on where it stands.\n       {one_draw}")

    swapped = masked[rows][is_random]
    is_spread = len(swapped.unique()) > len(swapped) / 2 and swapped.min() >= 0 and swapped.max() < len(tokenizer)
    require(is_spread, "Each random token should be a draw of its own, from 0 up to vocab_size.")
    require(not draw(given)[1].equal(rows), "Two calls pick the same rows: draw afresh, and set no seed.")
    right("the draws")

    # With six ordinary tokens, a call often picks just one, or none. With four ids, a draw past the last soon shows.
    few_ids = torch.tensor([0, 1, 2, 1, 2, 1, 2, 0])
    for _ in range(1000):
        masked, rows = answer.mask(few_ids.clone(), few_ids == 0, 3, 4)
        require(rows.dim() == 1, "If one token is picked, the rows should still be [picked]: flatten, do not squeeze.")
        require(masked.max() < 4, "A random id should be below vocab_size, which torch.randint leaves out by itself.")
    right("short texts")


def training(answer):
    """Beside `train_steps`, on a small network. With SGD at a rate of 1, an update is minus the clipped gradient."""
    batch, rows = new_batch(), torch.tensor([2, 6, 13, 19])
    targets = batch.ids[rows]
    masked = batch._replace(ids=batch.ids.index_fill(0, rows[:3], bert().token_id("[MASK]")))
    torch.manual_seed(0)
    ours = PretrainingModel(Config(hidden_size=16, layers=1, heads=2, feed_forward_size=32)).eval()
    yours = copy.deepcopy(ours)

    def loss(network, masked):
        network.eval()  # Dropout would make the two runs differ.
        return F.cross_entropy(network(masked, rows)[0], targets)

    stays_in_mode = "Leave train() and eval() to the caller. The check runs without dropout, to compare two runs."
    found = answer.mlm_loss(yours, masked, rows, targets)
    require(not yours.training, stays_in_mode)
    hint = "Give cross_entropy the MLM logits as they are, with no softmax, and let it take the mean."
    compare("the loss", found, loss(ours, masked), hint)
    require(found.requires_grad, "The loss has no gradient: return it as it is, with no detach() or no_grad().")
    right("the loss")

    optimizer, our_optimizer = (torch.optim.SGD(network.parameters(), lr=1.0) for network in (yours, ours))
    steps = train_steps(
        ours, loss, [masked] * 2, optimizer=our_optimizer, schedule=None, device="cpu", precision="fp32"
    )
    direction_hints = {
        "first": "Call backward(), clip all the gradients by one factor, and then call optimizer.step().",
        "second": "PyTorch adds each gradient to the last. Clear them once in each step, with optimizer.zero_grad().",
    }
    length_hint = "Clip the whole gradient's norm to 1, after backward() and before optimizer.step()."
    for nth, direction_hint in direction_hints.items():
        found = _update(yours, lambda: answer.train_step(yours, optimizer, masked, rows, targets))
        require(not yours.training, stays_in_mode)
        expected = _update(ours, lambda: next(steps))
        require(found.any(), f"No weight moved in the {nth} step: the order is zero_grad, backward, clip, step.")
        directions = F.normalize(found, dim=0), F.normalize(expected, dim=0)
        compare(f"the {nth} update's direction", *directions, direction_hint, GRADIENT_TOLERANCE)
        compare(f"the {nth} update's length", found.norm(), expected.norm(), length_hint, GRADIENT_TOLERANCE)
        right(f"the {nth} update")


def _update(network, step):
    """How far a step moves each weight, as one long vector."""
    before = torch.nn.utils.parameters_to_vector(network.parameters()).detach()
    step()
    return torch.nn.utils.parameters_to_vector(network.parameters()).detach() - before


def rotary(answer):
    """Beside ModernBERT's attention, which parity holds to `transformers`."""
    config, batch = bert().network.config, new_batch()
    x = joined("embeddings.output")

    vectors = x.unflatten(-1, (config.heads, -1))  # [tokens, heads, head_size]
    hint = "Pair i is the numbers i and i + D/2. Check the angles and signs, and make both new halves from the old."
    expected = modern.rotate(vectors, batch.positions, base=10_000)
    compare("the result of rotate", answer.rotate(vectors.clone(), batch.positions), expected, hint)
    right("the result of rotate")

    narrow = vectors[..., :32].detach().requires_grad_()  # as in pretrain_small.py
    found = answer.rotate(narrow.clone(), batch.positions)
    expected = modern.rotate(narrow, batch.positions, base=10_000)
    compare("the result for heads of 32 numbers", found, expected, "Read D from the shape of x.")
    require(found.requires_grad, "rotate has cut the gradient: use no torch.tensor(x), detach() or no_grad().")
    right("the result for heads of 32 numbers, which has a gradient")

    sizes = modern.ModernConfig(hidden_size=config.hidden_size, heads=config.heads, global_rotary_base=10_000)
    yours, ours = answer.RotaryAttention(config).eval(), modern.RotaryAttention(sizes, is_global=True).eval()
    for module in (yours, ours):
        module.load_state_dict(bert().network.encoder.layers[0].attention.state_dict())

    def run(module, tap):
        module.kernel = functools.partial(explicit, tap=tap)
        return module(x, batch, batch.last_rows)

    values = {}

    def keep(name, value):
        values.setdefault(name, []).append(value)
        return value

    result = run(ours, keep)
    hints = {
        "query": "Rotate the queries by batch.positions, which start again at 0 in each sequence.",
        "key": "Rotate the keys too, or a score would depend on where its query is.",
        "value": "The values are not rotated.",
    }
    steps = {name: (hints.get(name, "Call self.kernel as Attention does."), each) for name, each in values.items()}
    hint = "After the kernel, keep what Attention.forward does: take the `rows`, join the heads, and apply self.output."
    follow("forward", functools.partial(run, yours), steps, result, hint)


CHECKS = {
    "e1_wordpiece.py": wordpiece,
    "e2_embeddings.py": embeddings,
    "e3_attention.py": attention,
    "e4_layer.py": layer,
    "e5_heads.py": heads,
    "e6_masking.py": masking,
    "e7_training.py": training,
    "e8_rotary.py": rotary,
}
