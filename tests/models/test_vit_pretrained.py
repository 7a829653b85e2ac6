"""Our ViT-B/16 with Google's weights, on photographs, against transformers."""

import pytest
import torch
from model_pairs import PRECISIONS, Spec, convert

NAME = "google/vit-base-patch16-224"
SPEC = Spec("vit", dict(variant="vit_b_16"))
PHOTOGRAPHS = ["baseline-420-odd.jpg", "baseline-444.jpg", "greyscale.jpg"]


def under_our_names(theirs):
    ours = {
        "class_token": theirs["vit.embeddings.cls_token"],
        "encoder.pos_embedding": theirs["vit.embeddings.position_embeddings"],
    }
    layers = {
        "conv_proj.": ["vit.embeddings.patch_embeddings.projection"],
        "encoder.ln.": ["vit.layernorm"],
        "heads.head.": ["classifier"],
    }
    in_a_block = {
        "ln_1.": ["layernorm_before"],
        "self_attention.in_proj_": [f"attention.attention.{part}" for part in ("query", "key", "value")],
        "self_attention.out_proj.": ["attention.output.dense"],
        "ln_2.": ["layernorm_after"],
        "mlp.0.": ["intermediate.dense"],
        "mlp.3.": ["output.dense"],
    }
    for block in range(12):
        for name, parts in in_a_block.items():
            layers[f"encoder.layers.encoder_layer_{block}.{name}"] = [f"vit.encoder.layer.{block}.{p}" for p in parts]
    for name, parts in layers.items():
        ours |= {name + kind: torch.cat([theirs[f"{part}.{kind}"] for part in parts]) for kind in ("weight", "bias")}
    return ours


@pytest.fixture(scope="module")
def pretrained(inputs):
    """The peer with those weights, a batch, and transformers' logits for it."""
    transformers, image = pytest.importorskip("transformers"), pytest.importorskip("PIL.Image")
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

    try:
        weights = hf_hub_download(NAME, "model.safetensors")
    except OSError as error:
        pytest.skip(f"cannot download {NAME}: {error}")
    peer = SPEC.peer()
    peer.net.load_state_dict(under_our_names(load_file(weights)))
    photographs = [image.open(inputs / "images" / name).convert("RGB") for name in PHOTOGRAPHS]
    pixels = transformers.AutoImageProcessor.from_pretrained(NAME)(photographs, return_tensors="pt").pixel_values
    with torch.no_grad():
        logits = transformers.ViTForImageClassification.from_pretrained(NAME)(pixels).logits
    return peer, [pixels, logits.argmax(1)], logits


@pytest.mark.parametrize(
    ("device", "precision", "tolerance"),
    [
        ("cpu", "f32", 3e-5),  # its norms have an epsilon of 1e-12, where torchvision's and ours have 1e-6
        ("cpu", "bf16-mixed", 3e-2),
        pytest.param("cuda", "f32", 1e-4, marks=pytest.mark.gpu),
        pytest.param("cuda", "fp16-mixed", 5e-3, marks=pytest.mark.gpu),
        pytest.param("cuda", "bf16-mixed", 3e-2, marks=pytest.mark.gpu),
    ],
)
def test_logits_are_transformers(tool, pretrained, device, precision, tolerance):
    peer, batch, logits = pretrained
    request = dict(device=device, kernels="tuned", ieee=True, logits=True)
    ours = tool.step(SPEC, peer, convert(peer, batch, precision), precision, "infer", **request)[0]["logits"]
    assert ours.dtype == getattr(torch, PRECISIONS[precision][1] or "float32")
    ours = ours.float()
    assert (ours - logits).norm() <= tolerance * logits.norm()
    assert torch.equal(ours.argmax(1), logits.argmax(1))
