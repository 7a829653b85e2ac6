"""Folders, Parquet and Lance as their own writers leave them, and the order of their rows."""

import os
import random
import re
import select
import subprocess

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import by_pillow, encoded, numbered_table, picture, write_folder

TABLE = numbered_table(300)
PIXELS = np.stack([by_pillow(content, 16) for content in TABLE["image_bytes"].to_pylist()])
JPEG = encoded(picture(0))


def holds_its_rows(got):
    return np.array_equal(got.images, PIXELS[got.labels])


def write(kind, table, folder):
    path = folder / f"table.{kind}"
    if kind == "parquet":
        pq.write_table(table, path, row_group_size=70)
    else:
        pytest.importorskip("lance").write_dataset(table, path, max_rows_per_file=70)
    return path


def numbered_folder(folder):
    return write_folder(folder, {f"{row:03}/x.jpg": each.as_py() for row, each in enumerate(TABLE["image_bytes"])})


@pytest.mark.parametrize(
    "shuffle", [{}, {"shuffle": True, "shuffle_block": 16, "seed": 3}], ids=["in order", "shuffled"]
)
def test_every_store_gives_the_same_batches(read, tmp_path, s3, upload, enterprise, shuffle):
    local = {"images": numbered_folder(tmp_path / "images")}
    local |= {kind: write(kind, TABLE, tmp_path) for kind in ["parquet", "lance"]}
    enterprise.tables["pictures"] = TABLE
    stores = [*local.items(), *((kind, upload(path, f"{s3}/{kind}")) for kind, path in local.items())]
    batches = [read(kind, path, 37, 17, **shuffle) for kind, path in stores]
    batches.append(read("lance", "db://any/pictures", 37, 17, host=enterprise.url, **shuffle))
    assert [each.same_as(batches[0]) for each in batches] == [True] * 7
    assert holds_its_rows(batches[0])
    assert (batches[0].labels == [*range(300), *range(300), *range(29)]) == (not shuffle)
    for each in batches:
        assert each.loading["bytes"] >= each.loading["image_bytes"] / 5 > 37 * 17 * 100  # the headers compress
        assert each.loading["requests"] > 2


def test_a_shuffled_epoch_has_each_row_once_whatever_the_threads(read, tmp_path):
    draw = random.Random(0)
    for _ in range(12):
        count, items = draw.choice([1, 2, 17, 64, 255, 300]), draw.randint(1, 90)
        path = write("parquet", TABLE[:count], tmp_path)
        options = {"shuffle": True, "shuffle_block": draw.choice([1, 3, 16, 256]), "seed": draw.randint(0, 99)}
        got = read("parquet", path, items, 2 * count // items + 1, workers=1, readers=1, **options)
        assert sorted(got.labels[:count]) == sorted(got.labels[count : 2 * count]) == list(range(count))
        assert holds_its_rows(got)
        assert got.same_as(read("parquet", path, items, 2 * count // items + 1, workers=5, readers=7, **options))


@pytest.mark.parametrize("block", [1, 256])
def test_each_seed_and_epoch_has_its_own_order(read, tmp_path, block):
    path = write("parquet", TABLE, tmp_path)
    first, second = (
        read("parquet", path, 300, 2, shuffle=True, shuffle_block=block, seed=seed).labels for seed in [0, 1]
    )
    agreement = np.corrcoef([first[:300], first[300:], second[:300], range(300)])
    assert np.abs(agreement - np.eye(4)).max() < 0.2


def test_a_folder_has_the_classes_and_order_of_torchvision(read, tmp_path):
    names = ["a/z.jpg", "a/deep/1.jpg", "a-b/2.JPEG", "a b/é ü.png", "10/1.jpg", "9/1.jpg", "B/1.jpg"]
    folder = write_folder(tmp_path / "images", {name: encoded(picture(seed)) for seed, name in enumerate(names)})
    (folder / "link").symlink_to(folder / "9")
    from torchvision import datasets, transforms

    expected = list(datasets.ImageFolder(folder, transforms.PILToTensor()))
    got = read("images", f"{folder}/", len(expected))
    assert got.labels == [label for _, label in expected]
    assert np.array_equal(got.images, np.stack([image for image, _ in expected]))


def test_what_a_folder_leaves_out_is_said(read, tmp_path):
    others = ["a/._1.jpg", "a/.ipynb_checkpoints/1.jpg", "a/2.webp", "cover.jpg", "labels.csv"]
    folder = write_folder(tmp_path / "classes", dict.fromkeys(["a/1.jpg", *others], JPEG))
    os.mkfifo(folder / ".watcher")
    got = read("images", folder)
    assert (got.count, len(got.notes)) == (1, 1)
    assert got.notes[0].endswith(": a/2.webp and 5 more.")
    flat = read("images", write_folder(tmp_path / "flat", {"1.jpg": JPEG, "2.jpg": JPEG}))
    assert (flat.labels, flat.notes) == ([0] * 4, ["The images are in no class folders, so every label is 0."])


def test_a_folder_that_cannot_serve_says_why(read, tmp_path):
    folder = write_folder(tmp_path / "images", {"a/notes.txt": b""})
    assert read.failure("images", folder) == f"{folder}: it holds no .jpg, .jpeg or .png file\n"
    assert "expected a folder" in read.failure("images", folder / "a/notes.txt")
    assert "there is nothing there" in read.failure("images", folder / "b")
    (folder / "a/1.jpg").symlink_to("gone")
    assert read.failure("images", folder).startswith(f"{folder}/a/1.jpg: ")
    os.mkfifo(folder / "a/2.jpg")
    assert read.failure("images", folder).startswith(f"{folder}/a/2.jpg: expected a file")


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd", "row_group_size": 1},
        {"compression": "gzip", "data_page_version": "2.0", "write_page_checksum": True, "write_page_index": True},
        {"use_dictionary": False, "data_page_size": 2000, "write_batch_size": 3},
        {
            "use_dictionary": False,
            "column_encoding": {"image_bytes": "DELTA_BYTE_ARRAY", "label": "DELTA_BINARY_PACKED"},
        },
    ],
)
def test_parquet_however_it_was_written(read, tmp_path, options):
    pq.write_table(TABLE, tmp_path / "table", **options)
    got = read("parquet", tmp_path / "table", 50, 6, shuffle=True, shuffle_block=20)
    assert sorted(got.labels) == list(range(300))
    assert holds_its_rows(got)


def test_a_folder_of_parquet_files(read, tmp_path):
    folder = write_folder(tmp_path / "data", {"_SUCCESS": b"", "train/.part-0.parquet.crc": b""})
    for index, (start, end) in enumerate([(0, 100), (100, 100), (100, 300)]):
        pq.write_table(TABLE[start:end].select([index % 2, 1 - index % 2]), folder / f"train/part-{index}.parquet")
    got = read("parquet", folder, 300)
    assert got.labels == list(range(300))
    assert holds_its_rows(got)
    assert got.notes[0].endswith("_SUCCESS and 1 more.")


def test_a_row_group_of_many_parts_is_read_once(read, tmp_path, s3, upload):
    noise = random.Random(0)
    padded = [each.as_py() + noise.randbytes(70_000) for each in TABLE["image_bytes"]]
    path = tmp_path / "table.parquet"
    pq.write_table(TABLE.set_column(0, "image_bytes", [padded]), path, write_batch_size=20)
    for store in [path, upload(path, s3)]:
        got = read("parquet", store, 10, 14, readers=1)
        assert got.labels == list(range(140))
        assert holds_its_rows(got)
        assert got.loading["bytes"] < 1.05 * path.stat().st_size


@pytest.mark.parametrize("dictionary", [False, True])
def test_a_shuffle_does_not_read_a_row_group_from_its_start_each_time(read, tmp_path, s3, upload, dictionary):
    noise = random.Random(0)
    padded = [each.as_py() + noise.randbytes(20_000) for each in TABLE["image_bytes"]]
    pages = {"write_batch_size": 5, "data_page_size": 1, "dictionary_pagesize_limit": 1}
    path = tmp_path / "table.parquet"
    pq.write_table(TABLE.set_column(0, "image_bytes", [padded]), path, use_dictionary=dictionary, **pages)
    for store in [path, upload(path, s3)]:
        got = read("parquet", store, 10, 150, shuffle=True, shuffle_block=10)
        assert sorted(got.labels) == sorted([*range(300)] * 5)
        assert holds_its_rows(got)
        assert got.loading["bytes"] < 5 * got.loading["image_bytes"]  # from the start, it would be 15 times


def test_a_damaged_parquet_footer_or_page_never_crashes(read, tmp_path):
    draw, path = random.Random(0), tmp_path / "table.parquet"
    plain = {"store_schema": False, "write_statistics": False, "compression": "none"}
    pq.write_table(TABLE[:6], path, write_batch_size=2, data_page_size=1, **plain)
    whole, outcomes = path.read_bytes(), set()
    for _ in range(int(os.environ.get("HEADROOM_MUTATIONS", 60))):
        at = draw.randrange(len(whole) - 400, len(whole))
        path.write_bytes(whole[:at] + bytes([draw.choice([0, 1, 0x7E, 0xFF, whole[at] ^ 2])]) + whole[at + 1 :])
        done = read.run("parquet", path, 6, 2, 16, shuffle=True, shuffle_block=1)
        assert done.returncode == 0 or done.stderr.startswith(bytes(path)), at
        outcomes.add(done.returncode)
    assert outcomes == {0, 2}


@pytest.mark.parametrize("form", [1, 2])
def test_lance_blob_columns(read, tmp_path, form):
    lance, images = pytest.importorskip("lance"), TABLE["image_bytes"].to_pylist()
    marked = pa.field("image", pa.large_binary(), metadata={"lance-encoding:blob": "true"})
    field, column = (marked, images) if form == 1 else (lance.blob_field("image"), lance.blob_array(images))
    table = pa.table([column, TABLE["label"]], schema=pa.schema([field, TABLE.field("label")]))
    lance.write_dataset(table, tmp_path / "table", max_rows_per_file=70, data_storage_version=f"2.{form}")
    got = read("lance", tmp_path / "table", 300, shuffle=True, shuffle_block=20)
    assert sorted(got.labels) == list(range(300))
    assert holds_its_rows(got)
    assert got.loading["bytes"] >= got.loading["image_bytes"]


@pytest.mark.parametrize("kind", ["parquet", "lance"])
def test_other_columns(read, tmp_path, kind):
    images, labels = TABLE.columns
    as_hugging_face = pa.array([{"path": None, "bytes": each} for each in images.to_pylist()])
    columns = {"image": as_hugging_face, "label": labels.cast(pa.int64())}
    columns |= {"jpg": images.cast(pa.large_binary()), "cls": labels.cast(pa.uint16()).dictionary_encode()}
    path = write(kind, pa.table(columns), tmp_path)
    for names in [{}, {"image_column": "jpg", "label_column": "cls"}]:
        got = read(kind, path, 300, **names)
        assert got.labels == list(range(300))
        assert holds_its_rows(got)


@pytest.mark.parametrize("kind", ["parquet", "lance"])
@pytest.mark.parametrize(
    ("columns", "said"),
    [
        ({"jpg": [JPEG], "label": [0]}, ': no column "image_bytes" or "image"; set image_column to one of jpg, label'),
        ({"image_bytes": [JPEG], "label": ["cat"]}, ': expected the column "label" to hold integers'),
        ({"image": ["cat.jpg"], "label": [0]}, ': expected the column "image" to hold bytes'),
        ({"image_bytes": [JPEG], "label": [[0, 1]]}, ': expected the column "label" to hold integers'),
        ({"image_bytes": [JPEG, None], "label": [0, 0]}, ", row 1: .*image.* has no value"),
        ({"image": [{"bytes": JPEG}, {"bytes": None}], "label": [0, 0]}, ", row 1: .*image.* has no value"),
        ({"image_bytes": [JPEG, JPEG], "label": [0, None]}, ", row 1: .*label has no value"),
        ({"image_bytes": [JPEG, JPEG], "label": [0, -1]}, ", row 1: the label is -1"),
        ({"image_bytes": [JPEG, JPEG[:-30]], "label": [0, 0]}, ", row 1: corrupt JPEG"),
    ],
)
def test_a_bad_table_is_named(read, tmp_path, kind, columns, said):
    path = write(kind, pa.table(columns), tmp_path)
    assert re.match(re.escape(str(path)) + said, read.failure(kind, path))


def test_damaged_tables_are_named(read, tmp_path):
    parquet, lance = (write(kind, TABLE, tmp_path) for kind in ["parquet", "lance"])
    whole = parquet.read_bytes()
    for content in [b"", whole[:-100], whole[:4] + bytes(500) + whole[504:]]:
        parquet.write_bytes(content)
        assert read.failure("parquet", parquet).startswith(f"{parquet}: ")
    for file in (lance / "data").iterdir():
        file.write_bytes(file.read_bytes()[:-100])
    assert read.failure("lance", lance).startswith(f"{lance}: ")
    assert read.failure("lance", tmp_path).startswith(f"{tmp_path}: expected a Lance table")


def test_lance_without_its_package_says_how_to_get_it(read, tmp_path):
    path = write("lance", TABLE[:1], tmp_path)
    os.environ["PYTHONPATH"] = str(write_folder(tmp_path / "site", {"lance.py": b"raise ImportError('no lance')"}))
    assert "-m pip install pylance" in read.failure("lance", path)
    (tmp_path / "site/lance.py").write_text("import os; print('last words', flush=True); os._exit(3)")
    assert "the Lance helper ended: last words" in read.failure("lance", path)
    os.environ["HEADROOM_PYTHON"] = str(tmp_path / "python")
    assert f"cannot start {tmp_path}/python" in read.failure("lance", path)


def test_a_busy_lance_helper_ends_with_its_client(read, tmp_path):
    path = write("lance", TABLE[:1], tmp_path)
    os.mkfifo(signs := tmp_path / "signs")
    busy = f"import time; file = open('{signs}', 'w'); time.sleep(20)"
    os.environ["PYTHONPATH"] = str(write_folder(tmp_path / "site", {"lance.py": busy.encode()}))
    with subprocess.Popen(read.command("lance", path, 1, 1, 16, readers=1)) as client, signs.open() as held_by_helper:
        client.kill()
        assert select.select([held_by_helper], [], [], 10)[0]


def test_enterprise_failures_name_the_table_and_no_key(read, enterprise):
    assert read.failure("lance", "db://any/gone", host=enterprise.url) == "db://any/gone: Table 'gone' was not found\n"
    os.environ["LANCEDB_API_KEY"] = "ldb_wrong"
    said = read.failure("lance", "db://any/gone", host=enterprise.url.replace("//", "//me:my-password@"))
    assert "the key *** is not valid" in said
    assert "my-password" not in said
    del os.environ["LANCEDB_API_KEY"]
    assert "set LANCEDB_API_KEY" in read.failure("lance", "db://any/gone", host=enterprise.url)
