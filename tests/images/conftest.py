import os
import uuid
from unittest import mock

import pytest
import servers
from pictures import Reader
from stand_ins import Enterprise, Metadata


@pytest.fixture(autouse=True)
def metadata(programs, tmp_path):
    """Every test runs without the user's AWS settings, and with a mock in place of each metadata service."""
    if not (programs / "libheadroom_images.so").exists():
        pytest.skip("this build has no image sources")
    with Metadata().running() as service:
        mocks = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": service.url}
        with mock.patch.dict(os.environ, servers.isolated_environment(tmp_path) | mocks, clear=True):
            yield service
        assert service.asked == []


@pytest.fixture
def read(programs):
    return Reader(programs / "read_images")


@pytest.fixture(scope="session")
def garage(tmp_path_factory):
    program = servers.find_garage() or pytest.skip("needs garage, from conda-forge, on the PATH or in HEADROOM_GARAGE")
    with servers.Garage(program, tmp_path_factory.mktemp("garage")).running() as server:
        yield server


@pytest.fixture
def s3(garage, metadata):
    """An address of this test's own, with the keys for it in the environment."""
    os.environ.update(garage.variables())
    return f"s3://{servers.BUCKET}/{uuid.uuid4().hex}"


@pytest.fixture
def upload(garage):
    """Copies a local file or folder to an address, with boto3."""
    boto3 = pytest.importorskip("boto3")
    keys = {"aws_access_key_id": garage.key, "aws_secret_access_key": garage.secret}
    client = boto3.client("s3", servers.REGION, endpoint_url=garage.endpoint, **keys)

    def copy(local, address):
        root = address.split("/", 3)[3]
        for file in [local] if local.is_file() else filter(lambda each: each.is_file(), local.rglob("*")):
            key = root if file == local else f"{root}/{file.relative_to(local)}"
            client.put_object(Bucket=servers.BUCKET, Key=key, Body=file.read_bytes())
        return address

    return copy


@pytest.fixture
def enterprise(metadata):
    pytest.importorskip("lancedb")
    with Enterprise().running() as service:
        os.environ["LANCEDB_API_KEY"] = service.key
        yield service
