import numpy as np

from memscan.core.settings import Settings
from memscan.core.summary import Sensitivity
from memscan.verdict.gaps import _missed_canaries
from memscan.verdict.people import group_people


def test_repeats_join_subjects_but_one_common_slice_does_not():
    subjects = np.array([0] * 100 + [1] * 100 + [2] * 100 + [3, 4, 5])
    links = [(0, 100), *((100 + n, 200 + n) for n in range(40)), (300, 301)]
    people, _ = group_people(subjects, np.array([(*rows, 0.95, 0) for rows in links] + [(301, 302, 0.2, 0)]))
    assert people[[0, 100, 200, 300, 301, 302]].tolist() == [0, 1, 1, 2, 2, 3]


def test_a_handful_of_canaries_vouches_for_nothing_though_all_are_found():
    def missed(planted):
        counts = {"planted": planted, "found": planted, "missed_in_retrieval": 0, "missed_in_verification": 0}
        kind = Sensitivity(**counts, recall=1, low=0, high=1)
        return _missed_canaries(dict.fromkeys(("exact_duplicate", "near_duplicate", "partial_copy"), kind), Settings())

    assert missed(3) and not missed(90)
