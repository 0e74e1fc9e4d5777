import http.server
import json
import os
import subprocess
import sys
import threading

import pytest
import safetensors.torch
import torch
from torch.nn import functional as F

from rctlib.annotators import features
from rctlib.support import seeds

hf = pytest.importorskip("transformers")
SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}
VIT = SMALL | {"image_size": 32, "patch_size": 8, "initializer_range": 0.2}
TEXT = SMALL | {"vocab_size": 9, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 2}
STAGES = {"hidden_sizes": [8, 16], "depths": [1, 1]}
MIT = {"num_encoder_blocks": 2, "sr_ratios": [2, 1], "patch_sizes": [7, 3], "strides": [4, 2]}


def pooled(model, x):
    return model.base_model(x).pooler_output.flatten(1)


def first_token(model, x):
    return model.base_model(x).last_hidden_state[:, 0]


def projected(model, x):
    return model.get_image_features(x).pooler_output


def unmasked(model, x):
    model.config.mask_ratio = 0.0
    return first_token(model, x)


# Each family as it is published, and the features that its authors use.
FAMILIES = {
    "CLIPModel": ({"vision_config": VIT, "text_config": TEXT}, projected),
    "SiglipModel": ({"vision_config": VIT, "text_config": TEXT}, projected),
    "ViTMAEForPreTraining": (VIT | {"decoder_hidden_size": 16, "decoder_num_hidden_layers": 1}, unmasked),
    "SegformerForSemanticSegmentation": (
        STAGES | MIT | {"num_attention_heads": [1, 2], "mlp_ratios": [1, 1]},
        lambda model, x: model.base_model(x).last_hidden_state.mean((2, 3)),
    ),
    "ViTForImageClassification": (VIT, first_token),
    "DeiTForImageClassificationWithTeacher": (VIT, first_token),
    "BeitForImageClassification": (VIT, pooled),
    "SwinForImageClassification": (
        {"image_size": 32, "embed_dim": 8, "depths": [1, 1], "num_heads": [1, 2], "window_size": 2},
        pooled,
    ),
    "ConvNextForImageClassification": (STAGES | {"num_stages": 2}, pooled),
    "ResNetForImageClassification": (STAGES | {"embedding_size": 8}, pooled),
}


def saved(folder, family, settings):
    kind = getattr(hf, family)
    model = kind(kind.config_class(**settings)).eval()
    model.save_pretrained(folder)
    hf.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
    return model


def extract(folder, x=None):
    return features.extract([torch.rand(3, 3, 32, 32) if x is None else x], str(folder), seeds.CPU)[0].float()


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_gives_its_own_features(family, tmp_path):
    settings, expected = FAMILIES[family]
    model, x = saved(tmp_path, family, settings), torch.randint(256, (3, 3, 32, 32), dtype=torch.uint8)
    state = torch.get_rng_state()
    found = extract(tmp_path, x)
    assert torch.equal(torch.get_rng_state(), state)
    torch.testing.assert_close(found, F.normalize(expected(model, x / 127.5 - 1)), atol=0.03, rtol=0)


def test_a_timm_model(tmp_path):
    timm = pytest.importorskip("timm")
    model, x = timm.create_model("test_resnet").eval(), torch.randint(256, (2, 3, 40, 50), dtype=torch.uint8)
    timm.models.save_for_hf(model, tmp_path, safe_serialization=True)
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    expected = model.forward_head(model.forward_features(transform(x / 255)), pre_logits=True)
    torch.testing.assert_close(extract(tmp_path, x), F.normalize(expected), atol=0.03, rtol=0)


@pytest.mark.parametrize("family", ["Bert", "Wav2Vec2", "Whisper", "Detr"])
def test_a_model_of_something_else_is_refused_before_its_weights_are_fetched(family, tmp_path):
    config = getattr(hf, f"{family}Config")(**{"backbone_config": hf.ResNetConfig()} if family == "Detr" else {})
    config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"{tmp_path.name} cannot be used: it is a {config.model_type} model"):
        extract(tmp_path)


def test_missing_weights_are_named(tmp_path):
    saved(tmp_path, "ViTModel", VIT)
    state = safetensors.torch.load_file(path := tmp_path / "model.safetensors")
    del state["embeddings.position_embeddings"]
    safetensors.torch.save_file(state, path, {"format": "pt"})
    with pytest.raises(ValueError, match="lacks 1 weight.*position_embeddings"):
        extract(tmp_path)


def test_random_features_are_refused(tmp_path, monkeypatch):
    saved(tmp_path, "ViTModel", VIT | {"hidden_dropout_prob": 0.5})
    monkeypatch.setattr(torch.nn.Dropout, "forward", lambda self, x: F.dropout(x, self.p))
    with pytest.raises(ValueError, match="features are random"):
        extract(tmp_path)


def test_a_folder_without_a_model_or_without_safetensors_is_refused(tmp_path):
    with pytest.raises(ValueError, match="cannot be used"):
        extract(tmp_path)
    saved(tmp_path, "ViTModel", VIT)
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(ValueError, match="model.safetensors"):
        extract(tmp_path)


class Hub(http.server.BaseHTTPRequestHandler):
    """Answers with the status that the model is named after, or hangs up."""

    def do_HEAD(self):
        if (status := self.path.partition("someone/")[2][:3]).isdigit():
            self.send_response(int(status))
            if status == "404":
                self.send_header("X-Error-Code", "RepoNotFound")
            self.send_header("Content-Length", "0")
            self.end_headers()

    do_GET = do_HEAD

    def log_message(self, *_):
        pass


ASK = """
import json, sys, time, torch, huggingface_hub.constants
from rctlib.annotators import backbones
time.sleep, said = lambda seconds: None, {}
for name in sys.argv[1:]:
    huggingface_hub.constants.HF_HUB_OFFLINE = name == "offline"
    try:
        backbones.load(f"someone/{name}", 32, torch.device("cpu"))
    except OSError as error:
        said[name] = str(error)
print(json.dumps(said))
"""


def test_the_hubs_refusals_say_what_to_do(tmp_path):
    advice = {"401": "hf auth login", "403": "terms", "404": "no such model", "429": "Wait", "503": "again later"}
    advice |= {"silent": "cannot be reached", "offline": "HF_HUB_OFFLINE"}
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {k: v for k, v in os.environ.items() if not k.startswith("HF_") and not k.lower().endswith("_proxy")}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}", "HF_HOME": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", ASK, *advice], env=env, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    said = json.loads(done.stdout)
    for name, words in advice.items():
        assert words in said[name] and f"someone/{name}" in said[name]
