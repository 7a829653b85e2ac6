"""Finding an S3 server and its keys, and a server that misbehaves."""

import itertools
import json
import os
import time
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import servers
from pictures import numbered_table, write_folder
from stand_ins import Metadata

TABLE = numbered_table(20)
KINDS = ["images", "parquet", "lance"]


@pytest.fixture
def staged(tmp_path, s3, upload):
    def stage(kind):
        path = tmp_path / kind
        if kind == "images":
            write_folder(path, {f"{row:02}/a+b &c%20é.jpg": each.as_py() for row, each in enumerate(TABLE[0])})
        elif kind == "parquet":
            pq.write_table(TABLE, path, row_group_size=5)
        else:
            pytest.importorskip("lance").write_dataset(TABLE, path, max_rows_per_file=5)
        return upload(path, f"{s3}/{kind}")

    return stage


def forget(*names):
    for name in names:
        del os.environ[name]


def forget_keys():
    forget("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")


@pytest.mark.parametrize("kind", ["images", "lance"])
def test_a_profile_gives_the_endpoint_and_keys(read, staged, garage, kind):
    address = staged(kind)
    forget_keys()
    forget("AWS_ENDPOINT_URL", "AWS_REGION")
    os.environ["AWS_PROFILE"] = "mine"
    keys = f"[mine]\r\nAWS_ACCESS_KEY_ID={garage.key}\r\naws_secret_access_key = {garage.secret} \r\n"
    Path(os.environ["AWS_SHARED_CREDENTIALS_FILE"]).write_text(keys, "utf-8-sig")
    start = "[default]\nregion = other\n\n[profile mine]\n; region = other\nregion = garage # here\n"
    for endpoint in ["endpoint_url = {}/", "services = own\n[services own]\ns3 =\n  endpoint_url = {}"]:
        Path(os.environ["AWS_CONFIG_FILE"]).write_text(start + endpoint.format(garage.endpoint))
        assert read(kind, address).labels == [0, 1, 2, 3]
    os.environ["AWS_PROFILE"] = "yours"
    assert read.failure(kind, address) == f'{address}: there is no AWS profile "yours"\n'


def test_a_credential_process_gives_the_keys(read, staged, garage, tmp_path):
    address = staged("images")
    forget_keys()
    (tmp_path / "keys").write_text(
        json.dumps({"Version": 1, "AccessKeyId": garage.key, "SecretAccessKey": garage.secret})
    )
    Path(os.environ["AWS_CONFIG_FILE"]).write_text(f"[default]\ncredential_process = cat {tmp_path}/keys\n")
    assert read("images", address).labels == [0, 1, 2, 3]


@pytest.mark.parametrize("kind", ["parquet", "lance"])
def test_a_role_is_asked_for_only_when_the_experiment_says_so(read, staged, garage, kind):
    address = staged(kind)
    forget_keys()
    forget("AWS_REGION")
    os.environ["AWS_DEFAULTS_MODE"] = "auto"  # which would ask the metadata service for the region
    assert "no AWS keys were found" in read.failure(kind, address)
    assert "ACCESS_DENIED" in read.failure(kind, address, anonymous=True)
    with Metadata(garage.key, garage.secret).running() as container:
        os.environ |= {"AWS_CONTAINER_CREDENTIALS_FULL_URI": container.url, "AWS_REGION": servers.REGION}
        assert "instance_role = true" in read.failure(kind, address)
        assert container.asked == []
        assert read(kind, address, instance_role=True).labels == [0, 1, 2, 3]
        assert len(container.asked) == 1


@pytest.mark.parametrize("kind", KINDS)
def test_a_wrong_address_or_key_is_named_at_once(read, staged, garage, kind):
    address = staged(kind)
    started = time.monotonic()
    assert read.failure(kind, "s3://absent/data").startswith('s3://absent/data: there is no bucket "absent"')
    assert read.failure(kind, f"{address}-2").startswith(f"{address}-2: there is nothing there")
    for name, cause in [("AWS_SECRET_ACCESS_KEY", "Invalid signature"), ("AWS_ACCESS_KEY_ID", "No such key: ***")]:
        os.environ[name] = os.environ[name][:-4] + "0000"
        said = read.failure(kind, address)
        assert said.startswith(f"{address}: ")
        assert cause in said
        assert garage.key[:-4] not in said and garage.secret[:-4] not in said
    assert time.monotonic() - started < 10


def first_requests(fault, count):
    """Spoils the first few requests for data."""
    seen = itertools.count()

    def choose(line):
        data = line.startswith("GET") and "?" not in line and "_versions" not in line
        return fault if data and next(seen) < count else None

    return choose


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("fault", ["throttle", "drop", "cut", "stall"])
def test_a_passing_fault_is_retried(read, staged, garage, kind, fault):
    address = staged(kind)
    expected = read(kind, address, 20) if fault == "cut" else None
    with servers.proxy(garage.port, fault=first_requests(fault, 1 if fault == "stall" else 3)) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        got = read(kind, address, 20, timeout=1)
    assert got.labels == list(range(20))
    assert expected is None or got.same_as(expected)
    assert got.loading["retries"] is None if kind == "lance" else got.loading["retries"] >= 1


@pytest.mark.parametrize(
    ("kind", "fault"),
    [("images", "stall"), ("images", "throttle"), ("parquet", "drop"), ("lance", "stall")],
)
def test_a_lasting_fault_ends_as_an_error(read, staged, garage, kind, fault):
    address = staged(kind)
    started = time.monotonic()
    with servers.proxy(garage.port, fault=first_requests(fault, 10**9)) as endpoint:
        os.environ["AWS_ENDPOINT_URL"] = endpoint
        said = read.failure(kind, address, timeout=1, retries=int(fault != "stall"))
    assert said.startswith(address)
    assert ("é.jpg: " in said) == (kind == "images")
    assert time.monotonic() - started < 20
