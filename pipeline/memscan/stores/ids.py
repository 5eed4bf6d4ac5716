"""From a file's name to an id that is valid UTF-8 and that no other image shares, and back."""

import re
from collections.abc import Iterable, Iterator

# A byte that isn't UTF-8, an ending that would read as a slice number, and what would read as an escape.
_ODD = re.compile(r"[\udc80-\udcff]|#(?=[0-9]+\Z)|\\(?=x[0-9a-f]{2})")
_ESCAPED = re.compile(r"\\x([0-9a-f]{2})")
_NUMBER = re.compile(r"#[0-9]+\Z")


def escape(name: str) -> str:
    return _ODD.sub(lambda odd: f"\\x{ord(odd[0]) & 0xFF:02x}", name)


def unescape(name: str) -> str:
    return _ESCAPED.sub(lambda code: bytes.fromhex(code[1]).decode(errors="surrogateescape"), name)


def without_number(image_id: str) -> str:
    """`scan.nii#57` gives `scan.nii`."""
    return _NUMBER.sub("", image_id)


def escape_sorted(rows: Iterable[tuple]) -> Iterator[tuple]:
    """Escape the first field of sorted rows.

    S3 and manifests can name both `a.tar` and `a.tar/b.png`. The second would share its id with a member of the
    first, so its slash is escaped.
    """
    prefixes: list[str] = []
    for name, *rest in rows:
        name = escape(name)
        while prefixes and not name.startswith(prefixes[-1]):
            prefixes.pop()
        for prefix in prefixes:
            if name.startswith(prefix + "/"):
                name = f"{prefix}\\x2f{name[len(prefix) + 1 :]}"
        prefixes.append(name)
        yield name, *rest


class MemberNames:
    """Names the members of one archive, which may repeat a name: the second `a.png` is `a.png~2`."""

    def __init__(self) -> None:
        self.taken: dict[str, int] = {}

    def add(self, raw: str) -> str:
        base = escape(raw.removeprefix("./"))
        # As in `escape_sorted`: "inner.zip/a.png" may not follow a member "inner.zip".
        for slash in re.finditer("/", base):
            if base[: slash.start()] in self.taken:
                base = base.replace("/", "\\x2f")
                break
        name = base
        while name in self.taken:
            self.taken[base] += 1
            name = f"{base}~{self.taken[base]}"
        self.taken[name] = 1
        return name
