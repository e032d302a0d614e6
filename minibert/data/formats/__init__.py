"""One reader for each format: it takes a `Source`, and yields `Row`s. CSV files and workbooks share `grid`."""
