"""The radar front end, stage by stage."""
