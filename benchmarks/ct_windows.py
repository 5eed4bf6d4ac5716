"""How many CTs are traced from a copy in a narrow window: python benchmarks/ct_windows.py [--seed 0]

The CTs are made up. Half are DICOM files that name one window of their body part, and half are NIfTI files. As many
strangers are released beside the copies.
"""

import argparse
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

import memscan

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import ct, files

SHARES = (0.05, 0.09, 0.14, 0.35)  # of the frame that the body fills
PADDINGS = (-3024, -2000, -1024)
CASES = [(part, window, share) for part, windows in ct.WINDOWS.items() for window in windows for share in SHARES]


def write_audit(folder: Path, seed: int) -> None:
    for number, (part, window, share) in enumerate(CASES):
        suffix = ("dcm", "nii")[(number + number // len(SHARES)) % 2]
        first, windows = 1000 * seed + 2 * number, ct.WINDOWS[part]
        member, stranger = (ct.ct_slice(first + other, part, share, PADDINGS[number % 3]) for other in (0, 1))
        low, high = next(iter(windows.values()))
        header = {"WindowCenter": (low + high) / 2, "WindowWidth": high - low, "RescaleIntercept": -1024}
        stored = files.dicom(member + np.int16(1024), **header) if suffix == "dcm" else files.nifti(member.T)
        name = f"{window}/{share}/{suffix}"
        files.write(folder / "reference", {f"{name}.{suffix}": stored})
        for kind, values in (("copy", member), ("stranger", stranger)):
            files.write(folder / "release", {f"{kind}/{name}.png": files.png(ct.released(values, windows[window]))})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    with tempfile.TemporaryDirectory() as scratch:
        write_audit(root := Path(scratch), parser.parse_args().seed)
        summary = memscan.scan(root / "reference", root / "release", root / "report")
        pairs = pl.read_parquet(root / "report/pairs.parquet")["synthetic_id", "reference_id"].rows()
    traced = [copy.split("/")[1:3] for copy, source in pairs if copy[:-4] == f"copy/{source[:-4]}"]
    found = Counter(map(tuple, traced))
    print(f"| Window | {' | '.join(f'{share:.0%}' for share in SHARES)} |\n|---|{'--:|' * len(SHARES)}")
    for window in dict.fromkeys(window for _, window, _ in CASES):
        print(f"| {window} | {' | '.join(str(found[window, str(share)]) for share in SHARES)} |")
    accused = {copy for copy, _ in pairs if copy.startswith("stranger")}
    print(f"Traced: {len(traced)} of {len(CASES)}. Strangers flagged: {len(accused)}.")
    print("Gaps:", [gap.code.value for gap in summary.gaps])


if __name__ == "__main__":
    main()
