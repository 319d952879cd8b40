"""Generated signers, and the radar scene that records them."""
