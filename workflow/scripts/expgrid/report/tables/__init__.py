"""One metric as a table for a paper: `pivot` computes, `layout` arranges, `formats` writes."""
