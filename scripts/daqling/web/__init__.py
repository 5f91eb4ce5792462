"""The web page and the REST interface. Only `server` and what it imports need NiceGUI and FastAPI."""
