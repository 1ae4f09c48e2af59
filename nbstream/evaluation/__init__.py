"""How well a model does on labelled messages that it has not learned."""
