"""The parts of `daq bench` that measure whole systems from outside. The others are in `test/bench`."""
