"""What training with no flags scores, beside TF-IDF and the papers' recipe."""
