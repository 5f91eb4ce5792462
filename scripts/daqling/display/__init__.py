"""How the terminal and the web page both put a status into rows and words."""
