"""Reads the files that users write. A fault raises `BadInput`, naming the file and line."""
