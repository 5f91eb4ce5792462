"""Turns a configuration of DAQling into a topology: `configuration` reads it, `links` finds who feeds whom,
`conversion` picks our modules, and `text` writes them down."""
