"""The papers' models that are not BERT."""
