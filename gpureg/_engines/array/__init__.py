"""The portable engine: the same code on every library that follows the array API."""
