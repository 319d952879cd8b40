"""A signing station, the DCA1000 that it drives, and an emulator of it."""
