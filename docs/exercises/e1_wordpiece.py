"""Exercise 1: WordPiece, from words to token ids.

BERT knows 30,522 pieces of words. A common word is one piece, and a rarer one is spelled with several, so that hardly
any word is unknown. `vocabulary` maps each piece to its id. The words that you are given are already in lower case,
and each punctuation mark is a word of its own.
"""


def split_pieces(word: str, vocabulary: dict[str, int]) -> list[str]:
    """One word's pieces: "snowboarder" is ["snow", "##board", "##er"].

    Take the longest start of the word that is in the vocabulary, and go on in the same way with the rest. Every piece
    but the first is looked up, and returned, with "##" before it: "##er" continues a word, and "er" begins one.
    If at any point no piece fits, the whole word is ["[UNK]"].
    """
    raise NotImplementedError


def encode(first: list[str], second: list[str] | None, vocabulary: dict[str, int]) -> tuple[list[int], list[int]]:
    """The ids of one text or of a pair, and the segment of each token.

    tokens      [CLS]  the pieces of `first`  [SEP]  the pieces of `second`  [SEP]
    segments      0              0              0               1              1

    With no `second`, the sequence ends at the first "[SEP]". The special tokens are in the vocabulary too.
    """
    raise NotImplementedError
