"""Records from files."""

from nbstream.readers.base import FORMATS, BadRow, ReadOptions
from nbstream.readers.inputs import Inputs, read_records

__all__ = ["FORMATS", "BadRow", "Inputs", "ReadOptions", "read_records"]
