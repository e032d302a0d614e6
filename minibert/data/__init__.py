"""Files to rows, and rows to files. No torch.

Files to rows:         `tables` and `tagged` choose a reader from `formats`, which builds on `files`, `columns`, `rows`.
                       `remembered` says when a file is read with the flags that a model's training file needed.
Python values to rows: `arrays`. `overlap` keeps test texts out of a corpus.
Targets:               `labels` for a classifier, `numbers` for a regressor, and `spans` for a tagger.
Named datasets:        `datasets` splits what `corpora` reads and `download` fetches.
Rows to files:         `predictions`, `vectors` and `pages`, each written through `new_files`.
"""
