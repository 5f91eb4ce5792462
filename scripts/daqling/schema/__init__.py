"""The JSON Schema of topologies. It is for editors, and allows all that the C++ rules do: those have the last word."""
