"""Starting or joining Ray, and running work on it."""
