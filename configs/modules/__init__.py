"""Modules in Python for the samples. This file is only for the type checker: a plug-in folder needs none."""
