"""Records from files."""

from nbstream.readers.inputs import BadRow, Inputs, ReadOptions, read_records

__all__ = ["BadRow", "Inputs", "ReadOptions", "read_records"]
