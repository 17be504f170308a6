"""The grid as a graph: `fold` makes its nodes, and `formats` draws them."""
