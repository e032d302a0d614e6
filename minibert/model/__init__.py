"""The network. Read in this order: config, batch, attention, encoder, heads."""
