"""The few largest of many values, without sorting them all."""

import numpy as np


def largest_in_rows(values: np.ndarray, count: int) -> np.ndarray:
    """[R, count] the columns of each row's largest values, best first; of equal ones the first.

    >>> largest_in_rows(np.array([[1.0, 3.0, 2.0, 3.0]]), 3).tolist()
    [[1, 3, 2]]
    """
    left, found = np.array(values, np.result_type(values, np.float32), order="C"), []
    for _ in range(min(count, values.shape[1])):
        found.append(left.argmax(1))
        left[np.arange(len(left)), found[-1]] = -np.inf
    return np.stack(found, 1)
