import numpy as np


def pack(value):
    return np.array([value], "<u2")
