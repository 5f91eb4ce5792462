"""Hosts as pods of a Kubernetes cluster, reached through the user's own kubectl."""
