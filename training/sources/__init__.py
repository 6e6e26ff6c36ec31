"""The training side of each source. `registry.py` lists them."""
