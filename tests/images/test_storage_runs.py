"""`runner data`, and experiments on what it stages."""

import io
import itertools
import os
import subprocess
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import servers
from pictures import by_pillow, encoded, numbered_table, picture, write_folder
from PIL import Image
from running import ROOT

SHIPPED = ROOT / "configs" / "vit-storage.toml"
LOAD = ["mode=load", "device=cpu", "sweep.batch=8", "timing.warmup=2", "timing.steps=10"]
TINY = ["model.variant=vit_b_32", "model.image_size=32", "precision=f32", "optimizer.type=sgd", "sweep.batch=4"]


@pytest.fixture
def stage(programs):
    def run(experiment, *settings, count=30, size=16, status=0):
        words = [programs / "runner", "data", experiment, f"--count={count}", f"--size={size}"]
        done = subprocess.run(
            [*words, *(f"--set={each}" for each in settings)], capture_output=True, text=True, timeout=120
        )
        assert done.returncode == status, done.stderr
        return done

    return run


def one_store(folder, kind, path):
    (file := folder / f"{kind}.toml").write_text(
        f'mode = "load"\nsweep.batch = 8\ndata = {{type = "{kind}", path = "{path}"}}'
    )
    return file


def test_the_shipped_experiment_on_every_store(runner, read, stage, tmp_path, s3, garage, enterprise):
    roots = [f"roots.local={tmp_path}/data", f"roots.s3={s3}/", "roots.lancedb=db://any", f"data.host={enterprise.url}"]
    assert stage(SHIPPED, *roots, count=300).stdout.count("300 images of 16×16, written in") == 7
    table = pq.read_table(tmp_path / "data/images.parquet")
    assert [(field.name, field.type) for field in table.schema] == [("image_bytes", pa.binary()), ("label", pa.int32())]
    assert table["label"].to_pylist() == [row // 30 for row in range(300)]
    images = table["image_bytes"].to_pylist()
    assert len(set(images)) == 300
    assert Image.open(io.BytesIO(images[0])).quantization == Image.open(io.BytesIO(encoded(picture(0)))).quantization
    assert [file.read_bytes() for file in sorted((tmp_path / "data/images").glob("*/*"))] == images
    assert (
        pytest.importorskip("lance").dataset(tmp_path / "data/images.lance").to_table().to_pydict() == table.to_pydict()
    )
    assert enterprise.tables["images"].to_pydict() == table.to_pydict()

    run = runner(SHIPPED, *roots, *LOAD, "data.workers=3")
    assert run.statuses == ["ok"] * 7, run.output
    for case in run.cases:
        loading = case["loading"]
        assert (loading["workers"], loading["decoder"]) == (3, "libjpeg-turbo")
        assert min(loading["images"], loading["cpu_decoded"]) >= 80
        assert loading["limit"] != "model"
        assert case["items_per_s"] == pytest.approx(80 / case["window_s"])
        assert case["loss"] is case["parameters"] is case["forward_ms"] is case["mfu"] is None
    written = run.output + "".join(file.read_text() for file in run.folder.iterdir() if file.is_file())
    assert "By data source" in written
    assert "The window was short beside the store's large reads" in written
    assert not any(secret in written for secret in [garage.key, garage.secret, enterprise.key])


def test_the_shipped_experiment_trains_from_local_stores(runner, stage, tmp_path, device):
    root, timing = f"roots.local={tmp_path}/data", ["timing.warmup=1", "timing.steps=2"]
    refused = runner(SHIPPED, root)
    assert (refused.status, "`runner data" in refused.stderr, refused.folder.exists()) == (2, True, False)
    only = SHIPPED.read_text().replace('type = "lance"\npath = "{local}', 'type = "lance"\npath = "{s3}')
    (file := tmp_path / "without-lance.toml").write_text(only)
    assert "Left out until roots.s3 is set" in stage(file, root, size=40).stderr
    run = runner(
        file,
        root,
        *TINY,
        *timing,
        f"device={device}",
        *(["kernels=tuned", "timing.steps=8"] if device == "cuda" else []),
    )
    synthetic, images, parquet = run.cases
    assert run.statuses == ["ok"] * 3, run.output
    assert synthetic["loading"] is synthetic["share_of_synthetic"] is None
    assert images["loss"] == pytest.approx(parquet["loss"], rel=1e-3)
    assert images["graph"] == (device == "cuda" or None)
    assert images["share_of_synthetic"] == pytest.approx(images["items_per_s"] / synthetic["items_per_s"])
    assert f"{images['share_of_synthetic']:.1%}" in run.stdout
    assert "Left out until roots.lancedb is set: 1 data source." in run.result["notes"]


def test_a_model_gets_normalised_batches_in_order(runner, tmp_path, device):
    table = numbered_table(50)
    pq.write_table(table, tmp_path / "table.parquet")
    run = runner(f"""
        device = "{device}"
        model.type = "python"
        model.factory = "{Path(__file__).parent}/recorder.py:Recorder"
        model.arguments = {{file = "{tmp_path}/seen", pause = 0.03}}
        data = {{type = "parquet", path = "table.parquet", decoder = "libjpeg-turbo"}}
        sweep = {{batch = 4, effective_batch = 16}}
        timing = {{warmup = 1, steps = 6}}
    """)
    assert run.statuses == ["ok"], run.output
    seen = np.fromfile(tmp_path / "seen", np.float32).reshape(-1, 1 + 3 * 16 * 16)
    rows = np.arange(7 * 16) % 50
    assert seen[:, 0].tolist() == rows.tolist()
    levels = np.stack([by_pillow(each.as_py(), 16) for each in table[0]])[rows].transpose(0, 2, 3, 1)
    expected = (levels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225]
    np.testing.assert_allclose(seen[:, 1:].reshape(-1, 3, 16, 16), expected.transpose(0, 3, 1, 2), atol=1e-6)
    assert run.cases[0]["loading"]["limit"] == "model"
    assert "The model is the limit" in run.stdout


def test_ranks_share_an_epoch_between_them(runner, tmp_path):
    pq.write_table(numbered_table(48), tmp_path / "table.parquet", row_group_size=5)
    run = runner(f"""
        device = "cpu"
        ranks = 2
        model.type = "python"
        model.factory = "{Path(__file__).parent}/recorder.py:Recorder"
        model.arguments = {{file = "{tmp_path}/seen", pause = 0}}
        data = {{type = "parquet", path = "table.parquet", shuffle = true, shuffle_block = 5}}
        sweep.batch = 4
        timing.epochs = 1
    """)
    if "this build has no gloo" in run.stderr:
        pytest.skip("needs Gloo")
    assert run.statuses == ["ok"], run.output
    labels = np.fromfile(tmp_path / "seen", np.float32).reshape(-1, 1 + 3 * 16 * 16)[:, 0]
    assert sorted(labels) == list(range(48))
    assert run.cases[0]["loading"]["cpu_decoded"] >= 48


def test_a_slow_store_shows_although_the_window_began_well_stocked(runner, stage, tmp_path, s3, garage):
    """The 48 images that the steps use come at once, and each later one takes 0.2 s."""
    stage(file := one_store(tmp_path, "images", s3))
    fetched = itertools.count()

    def slow_down(line):
        if ".jpg" in line and next(fetched) >= 48:
            time.sleep(0.2)

    with servers.proxy(garage.port, fault=slow_down) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        timing = ["sweep.batch=8", "timing.warmup=4", "timing.steps=2"]
        run = runner(file, "model.type=vit", *TINY, *timing, "mode=infer", "device=cpu", "data.readers=1")
    (case,) = run.cases
    assert case["items_per_s"] < 10
    assert min(case["loading"]["images"], case["loading"]["requests"] + 1) >= 16
    assert case["loading"]["limit"] == "reading"
    assert sum(case["step_ms"]["samples"]) == pytest.approx(1e3 * case["window_s"], rel=0.05)
    assert "Reading is the limit" in run.stdout


def test_large_images_are_limited_by_decoding(runner, tmp_path):
    write_folder(tmp_path / "images", {"a/1.jpg": encoded(picture(0, 1000, 800), quality=20)})
    run = runner(one_store(tmp_path, "images", "images"), *LOAD, "data.workers=1", "timing.repeats=2")
    (case,) = run.cases
    assert (case["model"], case["loading"]["limit"]) == ("none", "decoding")
    assert case["loading"]["cpu_decoded"] >= 160
    assert "Decoding is the limit" in run.stdout


def test_an_epoch_reads_everything_again(runner, stage, tmp_path):
    stage(file := one_store(tmp_path, "parquet", "shards"), count=100)
    (case,) = runner(file, "timing.epochs=3", "device=cpu").cases
    assert len(case["epoch_s"]["samples"]) == 3
    assert case["loading"]["bytes"] >= 3 * 0.95 * (tmp_path / "shards/noise.parquet").stat().st_size


def test_a_listing_of_several_pages_and_staging_under_throttling(read, stage, tmp_path, s3, garage):
    seen = set()

    def throttle_once(line):
        chosen = "continuation-token" in line or "00.jpg" in line
        return "throttle" if chosen and line not in seen and not seen.add(line) else None

    with servers.proxy(garage.port, fault=throttle_once) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        stage(one_store(tmp_path, "images", s3), count=1100)
        got = read("images", s3, 100, 11)
    assert (got.count, got.labels) == (1100, [row // 110 for row in range(1100)])
    assert got.loading["retries"] >= 12


def test_memory_does_not_grow_with_ten_times_the_images(runner, stage, tmp_path):
    peaks = []
    for count in [512, 5120]:  # 15 and 154 MB, in whole row groups so that the readers hold as much in both
        stage(file := one_store(tmp_path, "parquet", f"{count}.parquet"), count=count, size=224)
        (case,) = runner(file, *LOAD, "timing.steps=640").cases
        peaks.append(case["memory"]["process_bytes"])
        assert case["loading"]["bytes"] == pytest.approx(case["loading"]["image_bytes"], rel=0.05)
    assert peaks[1] - peaks[0] < 20e6


@pytest.mark.parametrize("kind", ["images", "parquet", "lance"])
def test_staging_replaces_only_its_own_work(read, stage, tmp_path, kind):
    file, path = one_store(tmp_path, kind, f"set.{kind}"), tmp_path / f"set.{kind}"
    stage(file, count=40, size=24)
    assert "written" in stage(file).stdout
    assert "already there" in stage(file).stdout
    assert read(kind, path).count == 30

    if kind == "images":
        next(path.glob("3/*")).write_bytes(encoded(picture(0)))
    elif kind == "parquet":
        pq.write_table(pq.read_table(path), path)
    else:
        lance = pytest.importorskip("lance")
        lance.write_dataset(numbered_table(1), path, mode="append")
    snapshot = {each: each.read_bytes() for each in tmp_path.rglob("*") if each.is_file()}
    for experiment in [file, one_store(write_folder(tmp_path / "other", {"mine/cat.txt": b"x"}), kind, "mine")]:
        assert "`runner data` did not write this" in stage(experiment, count=20, status=2).stderr
    assert all(each.read_bytes() == content for each, content in snapshot.items())
    assert [each.name for each in (tmp_path / "other/mine").iterdir()] == ["cat.txt"]


def test_staging_refuses_a_models_size_past_the_limit(programs, tmp_path):
    words = ["data", one_store(tmp_path, "parquet", "set"), "--set=model.type=vit", "--set=model.image_size=11200"]
    done = subprocess.run([programs / "runner", *words], capture_output=True, text=True, timeout=60)
    assert (done.returncode, "up to 2048 pixels" in done.stderr, (tmp_path / "set").exists()) == (2, True, False)


def test_staging_leaves_other_remote_data_alone(stage, read, tmp_path, s3, upload, enterprise):
    enterprise.tables["images"] = numbered_table(3)
    mine = write_folder(
        tmp_path / "mine", {"images/cats/1.jpg": encoded(picture(0)), "images.parquet": b"x", "images.lance/x": b"x"}
    )
    roots = [
        f"roots.local={mine}",
        f"roots.s3={upload(mine, s3)}",
        "roots.lancedb=db://any",
        f"data.host={enterprise.url}",
    ]
    assert stage(SHIPPED, *roots, status=2).stderr.count("did not write this") == 7
    assert (len(enterprise.tables["images"]), read("images", f"{s3}/images").count) == (3, 1)


def test_bad_data_is_an_error_and_the_other_sources_still_run(runner, tmp_path):
    write_folder(tmp_path, {"bad/a/1.jpg": b"junk", "good/a/1.jpg": encoded(picture(0))})
    pq.write_table(numbered_table(20), tmp_path / "table.parquet")
    stores = [("images", "bad"), ("parquet", "table.parquet"), ("images", "good")]
    run = runner(
        "".join(f'[[data]]\ntype = "{kind}"\npath = "{path}"\n' for kind, path in stores),
        *LOAD,
        "model.type=vit",
        "model.classes=10",
    )
    assert (run.status, run.statuses) == (1, ["error", "error", "ok"])
    assert f"{tmp_path}/bad/a/1.jpg: neither a JPEG nor a PNG" in run.stdout
    assert "table.parquet, row 10: the label is 10, and must be below the model's 10 classes" in run.cases[1]["message"]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        (["data.worker=2"], "data.worker: unknown key"),
        (["data.workers=0"], "data.workers: expected an integer from 1 to 256"),
        (["roots.s3=gs://bucket"], "expected a local path or s3://bucket/key"),
        (["roots.s3=s3://key:hunter2/x@bucket"], "keys and ports do not belong in an address"),
        (["roots.S3=s3://bucket"], "roots.S3: unknown key; valid: lancedb, local, s3"),
        (["data.type=lance", "data.path={nowhere}/x"], '[roots] has no "nowhere"'),
        (["data.type=lance", "data.path={s3}/x"], "roots.s3: it is empty"),
        (["data.type=lance", "data.path=db://database"], "db://database/table"),
        (["mode=load", "data.type=synthetic"], "needs [data] that is not synthetic"),
        (["mode=load", "sweep.type=bisect"], "needs sweep.batch"),
        (["model.type=none"], "since there is no model"),
    ],
)
def test_a_bad_experiment_is_refused(runner, settings, said):
    run = runner(SHIPPED, *settings, "--dry-run")
    assert run.status == 2
    assert said in run.stderr
    assert "hunter2" not in run.output
