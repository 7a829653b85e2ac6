"""AWS profile files as people save them. They are only read, and nobody is called."""

import json
import os
import subprocess
from pathlib import Path

import pytest

CONFIG = """[default]
region = other

[profile "my lab"]
region = here
services = own
s3 =
  region = nested

[services own]
s3 =
  endpoint_url = http://127.0.0.1:1/#x
"""
KEYS = "[my lab]\naws_access_key_id = id\naws_secret_access_key = a/b+c=\n"
EXPECTED = ["http://127.0.0.1:1/#x", "here", "id", "a/b+c="]

FOR_BOTO_TOO = {
    "plain": lambda text: text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "colons": lambda text: text.replace("region = h", "region: h").replace("_id =", "_id:"),
    "indented": lambda text: "".join(f"\t{line}\n" for line in text.splitlines()),
    "no-break spaces": lambda text: text.replace("= ", "=\u00a0"),
    "capitals": lambda text: text.replace("aws_access", "AWS_Access"),
    "continued": lambda text: f"{text}\n[other]\nnote = one\n  two\n",
}
LENIENT = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "comments": lambda text: "; region = no\n" + text.replace("\n", "\t# why\n"),
    "quotes": lambda text: text.replace("= here", '= "here"').replace("= id", "= 'id'"),
}


@pytest.fixture
def profile(programs):
    os.environ["AWS_PROFILE"] = "my lab"

    def run(change, encoding="utf-8"):
        for variable, text in {"AWS_CONFIG_FILE": CONFIG, "AWS_SHARED_CREDENTIALS_FILE": KEYS}.items():
            Path(os.environ[variable]).expanduser().write_bytes(change(text).encode(encoding))
        return subprocess.run([programs / "read_images"], capture_output=True, text=True, timeout=60)

    return run


@pytest.mark.parametrize("name", FOR_BOTO_TOO | LENIENT)
def test_a_profile_gives_what_boto_reads(profile, tmp_path, name):
    os.environ |= {"HOME": str(tmp_path), "AWS_CONFIG_FILE": "~/config"}
    assert json.loads(profile((FOR_BOTO_TOO | LENIENT)[name]).stdout) == EXPECTED
    if name in FOR_BOTO_TOO:
        config = pytest.importorskip("botocore.session").Session().full_config
        keys = [config["profiles"]["my lab"][key] for key in ["region", "aws_access_key_id", "aws_secret_access_key"]]
        assert [config["services"]["own"]["s3"]["endpoint_url"], *keys] == EXPECTED


@pytest.mark.parametrize(
    ("change", "encoding", "said"),
    [
        (str, "utf-16", "aws-config: it is UTF-16; save it as UTF-8"),
        (lambda text: text.replace("\n", "\r"), "utf-8", "aws-config: expected lines that end in LF or CRLF"),
        (lambda text: text.replace("[my lab]\n", ""), "utf-8", "aws-credentials:1: expected [profile], or key = value"),
        (lambda text: text.replace("= a/b+c=", "a/b+c"), "utf-8", "aws-credentials:3: expected"),
        (lambda text: text + "\n" * (4 << 20), "utf-8", "aws-config: an AWS profile file is at most 4 MiB"),
    ],
)
def test_a_profile_that_cannot_be_read_is_named(profile, change, encoding, said):
    done = profile(change, encoding)
    assert (done.returncode, said in done.stderr, "a/b" in done.stderr) == (2, True, False), done.stderr
