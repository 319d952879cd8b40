"""From a pen's points to an even track."""
