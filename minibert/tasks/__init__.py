"""What is particular to classifying and to post-training. The public objects are built from these."""
