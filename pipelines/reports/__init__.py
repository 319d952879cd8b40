"""Pages, plots and the radar paper's tables."""
