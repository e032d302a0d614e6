"""The speed and memory of BERT and its descendants."""
