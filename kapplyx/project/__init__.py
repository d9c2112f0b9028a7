"""A project: the file that names a team's sets and environments, and the commands that cover all of its sets."""
