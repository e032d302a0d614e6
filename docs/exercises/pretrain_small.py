"""The end of exercise 8: pre-train a small BERT, as it is and with rotary positions, and look inside both.

There is nothing to fill in. It runs your own `mask`, `mlm_loss` and `RotaryAttention`, from the files beside it.
"""

import functools
from pathlib import Path

import torch
from e6_masking import mask
from e7_training import mlm_loss
from e8_rotary import RotaryAttention

from minibert import Bert, load_dataset, pretrain, train_steps
from minibert.model import Batch, PretrainingModel, initialize

SIZES = {"layers": 2, "hidden_size": 64, "heads": 2, "vocab_size": 1000, "max_length": 128}
EPOCHS = 16
BATCH_SIZE = 48
LR = 2e-3
SEED = 0
QUESTIONS = ["How [MASK] people live in Chile?", "What is the capital [MASK] Peru?"]
OUT = Path("runs/exercise")


def untrained(is_rotary: bool) -> Bert:
    """The vocabulary and the shape that `main` has saved, with new random weights."""
    bert = Bert.load(OUT / "start", device="cpu")
    initialize(bert.network, torch.Generator().manual_seed(SEED))
    if is_rotary:
        encoder = bert.network.encoder
        encoder.embeddings.position.requires_grad_(False).weight.zero_()  # The learned positions now add nothing.
        for layer in encoder.layers:
            rotary = RotaryAttention(bert.network.config)
            rotary.load_state_dict(layer.attention.state_dict())  # so that both networks start alike
            layer.attention = rotary
    return bert


def loss(network: PretrainingModel, batch: Batch, mask_id: int) -> torch.Tensor:
    network.eval()  # This turns dropout off, which saves time.
    is_special = batch.positions == 0
    is_special[batch.last_rows] = True
    masked_ids, rows = mask(batch.ids, is_special, mask_id, network.config.vocab_size)
    return mlm_loss(network, batch._replace(ids=masked_ids), rows, batch.ids[rows])


def train(bert: Bert, texts: list[str], held_out: list[str]) -> None:
    batch_loss = functools.partial(loss, mask_id=bert.token_id("[MASK]"))
    batches = [bert.batch(texts[start : start + BATCH_SIZE]) for start in range(0, len(texts), BATCH_SIZE)]
    torch.manual_seed(SEED)
    for step in train_steps(bert.network, batch_loss, batches * EPOCHS, lr=LR, device="cpu", precision="fp32"):
        epoch, rest = divmod(step.number, len(batches))
        if rest == 0:
            with torch.no_grad(), torch.random.fork_rng(devices=[]):
                torch.manual_seed(0)  # The same tokens are hidden each time, so that the losses can be compared.
                held_out_loss = batch_loss(bert.network, bert.batch(held_out))
            print(f"  epoch {epoch}: held-out loss {held_out_loss:.2f}", flush=True)


def look_inside(bert: Bert, texts: list[str]) -> None:
    """Print the share of each head's attention that goes to the token before and the token after, and some guesses."""
    attentions = [bert.trace(text).attentions for text in texts]  # each [layers, heads, tokens, tokens]
    for offset, neighbour in ((-1, "previous"), (1, "next")):
        weights = torch.cat([each.diagonal(offset, dim1=2, dim2=3) for each in attentions], dim=-1)
        shares = weights.mean(dim=-1).flatten()  # [layers × heads]
        print(f"  attention to the {neighbour} token, by head:", *(f"{share:.0%}" for share in shares))
    for question in QUESTIONS:
        [guesses] = bert.fill_mask(question, top=3)
        print(f"  {question}", *(guess.token for guess in guesses))


def main() -> None:
    data = load_dataset("trec")  # short questions, whose labels we do not need
    # `pretrain` learns a small vocabulary, which makes each step quick. The weights that it trains are thrown away.
    pretrain(data.train.texts, OUT / "start", epochs=1, overwrite=True, quiet=True, device="cpu", **SIZES)
    for name in ("learned", "rotary"):
        print(f"With {name} positions:")
        bert = untrained(is_rotary=name == "rotary")
        train(bert, data.train.texts, data.dev.texts)
        look_inside(bert, data.dev.texts[:100])
        bert.inspect(QUESTIONS[0]).save(OUT / f"{name}.html", overwrite=True)
    print(f"To see every head, open learned.html and rotary.html in {OUT}.")


if __name__ == "__main__":
    main()
