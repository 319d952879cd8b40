"""Data sets, the archive and the feature store, with their folders and locks."""
