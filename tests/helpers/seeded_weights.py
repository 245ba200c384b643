"""Seeded random weights for an MMPose config, saved as MMPose saves them. The benchmarks use them too."""

import torch

from slrpipe.pose.estimators.mmpose_compat import get_config_directory, import_mmpose


def find_mmpose_config(config_name):
    return next(get_config_directory().rglob(f"{config_name}.py"))


def save_seeded_weights(config_name, path):
    torch.manual_seed(0)
    model = import_mmpose().init_model(str(find_mmpose_config(config_name)), device="cpu")
    from mmengine.logging import MessageHub
    from mmengine.runner import save_checkpoint

    for key, value in model.state_dict().items():
        if key.endswith("running_var") or (key.endswith("weight") and value.ndim == 1):
            value.uniform_(0.8, 1.2)
        elif key.endswith(("running_mean", "bias")):
            value.normal_(0, 0.1)
        elif value.ndim == 4:  # a scale at which activations neither vanish nor explode over 100 layers
            value.normal_(0, (0.1 if "final_layer" in key else 0.6) / value[0].numel() ** 0.5)
    message_hub = MessageHub("training")
    message_hub.update_scalar("loss", 0.5)
    meta = {"epoch": 210, "dataset_meta": model.dataset_meta, "cfg": model.cfg.pretty_text}
    save_checkpoint(
        {"meta": meta, "state_dict": model.state_dict(), "message_hub": message_hub.state_dict()}, str(path)
    )
    return path
