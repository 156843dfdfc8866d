import timm
import torch
from safetensors.torch import save_file

from muntin.networks.backbone import create_model


def test_cached_weights_are_loaded_without_asking_the_hub(monkeypatch, tmp_path):
    kept, repository = timm.create_model("test_resnet"), tmp_path / "models--timm--test_resnet.r160_in1k"
    for folder in ("refs", "snapshots/abc"):
        (repository / folder).mkdir(parents=True)
    (repository / "refs/main").write_text("abc")
    save_file(kept.state_dict(), repository / "snapshots/abc/model.safetensors")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr("timm.models._builder.load_state_dict_from_hf", None)
    loaded = create_model("test_resnet.r160_in1k", 64, (), pretrained=True)
    assert torch.equal(loaded.conv1[0].weight, kept.conv1[0].weight)
