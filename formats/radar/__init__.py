"""Radar captures, the card's packets, and chirp settings."""
