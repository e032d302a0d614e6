"""Files to rows of text and labels, and predictions to files. No torch."""
