"""Matrix products in each orientation."""


def plain(a, b):
    return a @ b


def right_transposed(a, b):
    return a @ b.T


def left_transposed(a, b):
    return a.T @ b
