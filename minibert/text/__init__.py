"""Strings to token ids: the only code that knows special tokens, word pieces and words.

Read in this order: by_hand, tokenizer, wordpiece, sequences, inputs.
"""
