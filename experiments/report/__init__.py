"""Tables, charts and the manual's figures, from records."""
