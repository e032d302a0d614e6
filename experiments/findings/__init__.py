"""What the study tools show, on real models and data. `make findings` runs them."""
