"""A model at work: the pure core's decisions, carried out on a store."""
