from memscan.core.settings import Settings
from memscan.core.summary import Sensitivity
from memscan.report.gaps import _missed_canaries


def test_a_handful_of_canaries_vouches_for_nothing_though_all_are_found():
    def missed(planted):
        counts = {"planted": planted, "found": planted, "missed_in_retrieval": 0, "missed_in_verification": 0}
        kind = Sensitivity(**counts, recall=1, low=0, high=1)
        return _missed_canaries(dict.fromkeys(("exact_duplicate", "near_duplicate", "partial_copy"), kind), Settings())

    assert missed(3) and not missed(90)
