import pytest

from memscan.stores import list_store, open_store, read_unit
from support.files import write


@pytest.fixture(scope="session")
def read_all():
    """All the Items of a store by id, after checking what must hold for any store."""

    def read(spec, **options):
        store = open_store(spec)
        with list_store(store, options.get("subject_pattern")) as listing:
            items = [item for unit in listing.units() for item in read_unit(store, unit, **options)]
            assert {item.file for item in items} == {listed.file for listed in listing}
        assert len({item.id.encode() for item in items}) == len(items)
        for item in items:
            assert (item.status == "scored") == (item.pixels is not None) == (item.reason is None)
        return {item.id: item for item in items}

    return read


@pytest.fixture
def read_one(read_all, tmp_path_factory):
    """The Items of one file with the given bytes."""

    def read(data, name="file", **options):
        return list(read_all(write(tmp_path_factory.mktemp("one"), {name: data}), **options).values())

    return read
