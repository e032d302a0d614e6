"""Model folders and the hub, both ways. The only code that knows Hugging Face's names."""
