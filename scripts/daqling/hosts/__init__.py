"""A system on several hosts: its agents, and the launchers that start them. docs/architecture.md has the picture."""
