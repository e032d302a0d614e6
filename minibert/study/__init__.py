"""Look inside a model, and change it. All of this works through hooks on the plain encoder."""
