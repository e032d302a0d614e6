"""DocBERT's other models. Read in this order: documents, baseline, and then any model."""
