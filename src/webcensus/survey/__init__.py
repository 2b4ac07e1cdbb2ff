"""The commands that fill a survey's folder, stage by stage."""
