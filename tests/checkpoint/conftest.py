import pytest
import torch
import transformers

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "[unused0]", "[", "]", ".", "the", "cat", "dog"]
WORDS += ["sep", "cls", "mask", "Cat", "cafe", "café", "中", "##s"]


@pytest.fixture
def written(tmp_path):
    """Makes a small model's folder with `transformers`."""

    def write(kind="BertForPreTraining", *, name="theirs", added=(), special=(), tokenizer=None, seed=0, **settings):
        words = transformers.BertTokenizer({word: index for index, word in enumerate(WORDS)}, **tokenizer or {})
        words.add_tokens(list(added))
        words.add_special_tokens({"extra_special_tokens": list(special)})
        sizes = {"hidden_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        usual = {"vocab_size": len(words), "max_position_embeddings": 32, "initializer_range": 0.5}
        torch.manual_seed(seed)
        model = getattr(transformers, kind)(transformers.BertConfig(**sizes | usual | settings))
        folder = tmp_path / name
        model.save_pretrained(folder)
        words.save_pretrained(folder)
        return folder

    return write
