"""A seeded campaign of faults: random topologies, hit at random moments, and judged by what is on the disk.

    PYTHONPATH=test/system .venv/bin/python -m campaign --trials 1000 --jobs 12

It needs root, as each trial has mounts, a network and process ids of its own. A seed fixes the topology and the script,
but not the scheduler, so a race may take a few replays.
"""
