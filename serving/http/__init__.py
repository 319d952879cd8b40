"""Routes, authentication and limits."""
