"""The pen trace, and one reader for each file format."""
