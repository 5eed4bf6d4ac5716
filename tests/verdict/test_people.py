import numpy as np
import polars as pl

from memscan.verdict.people import LINKS, group_people


def test_repeats_join_subjects_but_one_common_slice_does_not():
    subjects = np.array([0] * 100 + [1] * 100 + [2] * 100 + [3, 4, 5, 6])
    agreeing = [(0, 100), *((100 + n, 200 + n) for n in range(40)), (300, 301)]
    links = [(*rows, 0.95, False) for rows in agreeing] + [(301, 302, 0.2, False), (302, 303, None, False)]
    people, _ = group_people(subjects, pl.DataFrame(links, LINKS, orient="row"))
    assert people[[0, 100, 200, 300, 301, 302, 303]].tolist() == [0, 1, 1, 2, 2, 3, 3]
