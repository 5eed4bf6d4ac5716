import asyncio
import gc
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import s3fs
from botocore.exceptions import ClientError
from fsspec.asyn import sync

from memscan.core.errors import InputError, MemscanError
from memscan.storage import s3, s3_client
from memscan.storage.location import Location
from memscan.storage.lock import exclusive
from memscan.stores import list_store, open_store, read_image, read_unit, sources
from support.files import hugging_face, npy, picture, png, tar, write, zip_archive
from support.s3 import KEY, free_ports

IMAGES = {f"{n}.png": png(picture(n)) for n in range(12)}
A = IMAGES["0.png"]
SHARDS = {"s.tar": tar(IMAGES), "z.zip": zip_archive(IMAGES), "x.parquet": hugging_face(IMAGES.values())}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch):
    """Short pauses, and shards that are read in ranges as large ones are."""
    monkeypatch.setattr(s3_client, "FIRST_PAUSE_SECONDS", 0.001)
    monkeypatch.setattr(sources, "PREFETCH_BYTES", 8000)
    monkeypatch.setattr(sources, "READ_BUFFER", 8192)


def test_s3_reads_like_a_folder(read_all, tmp_path, s3_bucket):
    files = IMAGES | SHARDS | {"d/é [1] #2+%20.png": A, "d/v.npy": npy(picture(0, (5, 30, 32))), "empty.png": b""}
    files["d/m.csv"] = b"path,subject\n../1.png,p\nv.npy,q\ngone.png,r\n"
    write(tmp_path, files)
    write(s3_bucket, {f"set/{name}": data for name, data in files.items()} | {"set2/a.png": A})
    for spec in ("", "/*.png", "/**/*.npy", "/d/m.csv", "/s.tar", "/x.parquet", "/{1..2}.png"):
        assert read_all(f"{s3_bucket}/set{spec}") == read_all(f"{tmp_path}{spec}")
    np.testing.assert_array_equal(read_image(f"{s3_bucket}/set/s.tar/3.png").pixels, picture(3))


def test_many_keys_and_a_listing_that_changes(s3_bucket):
    names = [f"set/{n % 3}/{n}.png" for n in range(1010)]
    store = open_store(write(s3_bucket, dict.fromkeys(names, A)))
    with list_store(store) as listing:
        assert [listed.file for listed in listing] == sorted(names) and listing.changed() == []
        write(s3_bucket, {"set/0/0.png": IMAGES["1.png"], "set/new.png": A})
        Location.of(f"{s3_bucket}/set/0/102.png").remove()
        assert listing.changed() == ["set/0/0.png", "set/0/102.png", "set/new.png"]
        changed = {item.id: item.status for item in read_unit(store, next(listing.units())) if item.changed}
        assert changed == {"set/0/0.png": "scored", "set/0/102.png": "unreadable"}
    store.root.remove()
    assert list(store.files()) == []


def test_a_shard_is_fetched_once(read_all, s3_bucket, s3_proxy):
    ranges = []
    write(s3_bucket, {"s.tar": SHARDS["s.tar"]})
    s3_proxy.fault = lambda method, path, headers: ranges.extend(headers.get_all("Range", ()))
    assert len(read_all(s3_bucket)) == 12
    spans = [tuple(map(int, text.removeprefix("bytes=").split("-"))) for text in ranges]
    assert spans == sorted(spans) and sum(last + 1 - first for first, last in spans) == len(SHARDS["s.tar"])


def test_a_large_object_is_written_in_parts(s3_bucket, monkeypatch):
    monkeypatch.setattr(s3, "PART_BYTES", 5 * 2**20)
    file, data = Location.of(s3_bucket) / "large", picture(0, 6 * 2**20).tobytes()
    for written in (data[:10], data):
        with pytest.raises(KeyError), file.open_write() as stream, stream:
            stream.write(written)
            raise KeyError
        del stream
        gc.collect()
        assert not file.exists()
    assert not s3fs.S3FileSystem(skip_instance_cache=True).list_multipart_uploads(s3.split(s3_bucket)[0])
    file.write_bytes(data)
    assert file.read_bytes() == data
    assert file.stat()[1].endswith("-2")  # the ETag of an object in two parts


@pytest.mark.parametrize("data", [b"", b"text"])
def test_a_key_is_written_as_it_is_spelled(s3_bucket, data):
    folder, names = Location.of(s3_bucket), ["a*[1]::b.gz", "a?versionId=1"]
    for name in names:
        (folder / name).write_bytes(data)
    assert folder.names() == names and [(folder / name).read_bytes() for name in names] == [data, data]


@pytest.mark.parametrize("fault", [503, "cut", "silent"])
def test_parallel_requests_outlast_an_outage(s3_bucket, s3_proxy, monkeypatch, fault):
    """Two minutes are scaled down to a second."""
    limits = {"SEND_SECONDS": 1} if fault == "silent" else {"OUTAGE_SECONDS": 1}
    for name, seconds in (limits | {"LONGEST_PAUSE_SECONDS": 0.1}).items():
        monkeypatch.setattr(s3_client, name, seconds)
    folder = Location.of(write(s3_bucket, IMAGES))
    actions = [folder.names, lambda: (folder / "0.png").write_bytes(A), *((folder / n).read_bytes for n in IMAGES)]
    end = time.monotonic() + 1
    s3_proxy.fault = lambda method, path, headers: fault if time.monotonic() < end else None
    with ThreadPoolExecutor(len(actions)) as pool:
        assert list(pool.map(lambda action: action(), actions)) == [sorted(IMAGES), None, *IMAGES.values()]
    assert time.monotonic() > end


def test_botocores_own_rules_give_up_early(s3_bucket, s3_proxy):
    """Why s3_client has a rule of its own: once parallel requests use up the quota, a failure gets no retry at all."""
    bucket, requests = s3.split(s3_bucket)[0], Counter()
    config = {"retries": {"mode": "standard", "total_max_attempts": 100}}
    filesystem = s3fs.S3FileSystem(skip_instance_cache=True, config_kwargs=config)
    s3_proxy.fault = lambda method, path, headers: requests.update([path]) or 503

    async def head_all():
        heads = (filesystem.s3.head_object(Bucket=bucket, Key=str(n)) for n in range(120))
        return await asyncio.gather(*heads, return_exceptions=True)

    filesystem.connect()
    assert all(isinstance(result, ClientError) for result in sync(filesystem.loop, head_all))
    assert min(requests.values()) == 1


def test_transient_errors_are_retried(read_all, s3_bucket, s3_proxy):
    expected = read_all(write(s3_bucket, IMAGES | SHARDS))
    tries = Counter()

    def fault(method, path, headers):
        request = (method, path, headers["Range"])
        tries[request] += 1
        return {1: 503, 2: "cut", 3: 429}.get(tries[request])

    s3_proxy.fault = fault
    assert read_all(s3_bucket) == expected
    assert max(tries.values()) >= 4


@pytest.mark.parametrize("name", ["0.png", *SHARDS])
def test_a_lasting_error_is_never_a_bad_image(s3_bucket, s3_proxy, monkeypatch, name):
    monkeypatch.setattr(s3_client, "OUTAGE_SECONDS", 0.02)
    store = open_store(write(s3_bucket, {name: (IMAGES | SHARDS)[name]}))
    with list_store(store) as listing:
        unit = next(listing.units())
    for passed in range(4):
        allowed = iter([None] * passed)
        s3_proxy.fault = lambda method, path, headers, allowed=allowed: next(allowed, 500)
        items = []
        try:
            items.extend(read_unit(store, unit))
        except MemscanError as error:
            assert error.exit_code == 1 and "still failed" in str(error)
        else:
            assert passed and len(items) == (1 if name == "0.png" else 12)
        assert all(item.status == "scored" for item in items)


def test_a_lost_server(s3_server, monkeypatch):
    monkeypatch.setattr(s3_client, "OUTAGE_SECONDS", 0.02)
    monkeypatch.setenv("AWS_ENDPOINT_URL_S3", f"http://127.0.0.1:{free_ports(1)[0]}")
    with pytest.raises(MemscanError, match="can't reach s3://bucket/set"):
        open_store("s3://bucket/set")


@pytest.mark.parametrize("variable", ["AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY_ID"])
def test_a_wrong_key(s3_bucket, monkeypatch, variable):
    monkeypatch.setenv(variable, "not-the-key")
    for action in (open_store, lambda uri: Location.of(uri).write_bytes(b"")):
        with pytest.raises(InputError, match="refused access") as caught:
            action(f"{s3_bucket}/set")
        shown = "".join(traceback.format_exception(caught.value))
        assert "not-the-key" not in shown and KEY not in shown


def test_missing_stores(s3_bucket):
    for uri in (f"{s3_bucket}/set", f"{s3_bucket}-missing/set"):
        with pytest.raises(InputError, match="doesn't exist"):
            open_store(uri)


def test_a_lease_without_conditional_writes(s3_bucket, s3_proxy):
    s3_proxy.fault = lambda method, path, headers: 501 if headers["If-Match"] or headers["If-None-Match"] else None
    out = Location.of(s3_bucket) / "out"
    with exclusive(out, lease_seconds=2), pytest.raises(InputError, match="another"), exclusive(out):
        pass
    assert out.names() == []
