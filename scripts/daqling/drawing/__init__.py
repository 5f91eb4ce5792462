"""Pictures of data: those of `daq plot`, and the arrays behind those of the web page."""
