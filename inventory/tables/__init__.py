"""Tables of buildings in and out, as people really save them."""
