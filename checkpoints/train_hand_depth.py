"""Train the network of `slrpipe/training/hand_depth.py` on WLASL's train split, and print its fit on val.

python checkpoints/train_hand_depth.py WLASL_LANDMARKS [OUTPUT.safetensors]
"""

import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from prepare import convert_landmarks
from safetensors.torch import save_file
from torch import Tensor, nn

from slrpipe.preprocessing.skeleton import HANDS, WHOLEBODY_INDICES, compute_phalanges
from slrpipe.training.augmentation import PHALANX_DROPOUT_PROBABILITY
from slrpipe.training.hand_depth import JOINT_COUNT, WEIGHTS_PATH, build_depth_network, compute_hand_sizes

FRAMES = slice(4, None, 8)  # of each clip's 32
STEP_COUNT, BATCH_SIZE, LEARNING_RATE = 6000, 256, 1e-2
NOISE_STD = 0.02  # in hand sizes


def read_hands(path: Path) -> Tensor:
    """Return the vectors (N, VECTOR_COUNT, 3) of the detected hands, in hand sizes. Left hands are mirrored."""
    with np.load(path) as file:
        points = convert_landmarks(*(np.concatenate(file[name][:, FRAMES]) for name in ("landmarks", "detected")))
    coordinates, hands = points[..., [0, 1, 3]], []
    joints, phalanges = coordinates[:, WHOLEBODY_INDICES], compute_phalanges(coordinates)
    for hand, x_sign in zip(HANDS, (-1, 1), strict=True):
        vectors = np.concatenate([joints[:, hand] - joints[:, hand.start, None], phalanges[:, hand]], 1)
        hands.append(vectors[points[:, WHOLEBODY_INDICES[hand.start], 2] > 0] * (x_sign, 1, 1))
    vectors = torch.tensor(np.concatenate(hands), dtype=torch.float32)
    return vectors / compute_hand_sizes(vectors)


def train_network(hands: Tensor) -> nn.Module:
    torch.manual_seed(0)
    network = build_depth_network()
    optimizer = torch.optim.AdamW(network.parameters(), fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, STEP_COUNT)
    for _ in range(STEP_COUNT):
        batch = hands[torch.randint(len(hands), (BATCH_SIZE,))]
        inputs = batch[..., :2] + NOISE_STD * torch.randn_like(batch[..., :2])
        inputs[:, JOINT_COUNT:] *= torch.rand(BATCH_SIZE, 1, 1) >= PHALANX_DROPOUT_PROBABILITY
        optimizer.zero_grad()
        F.smooth_l1_loss(network(inputs), batch[..., 2], beta=0.2).backward()
        optimizer.step()
        schedule.step()
    return network.requires_grad_(False)


def main(landmark_directory: str, output_path: str | Path = WEIGHTS_PATH) -> None:
    torch.set_num_threads(1)
    network = train_network(read_hands(Path(landmark_directory, "train.npz")))
    hands = read_hands(Path(landmark_directory, "val.npz"))
    r_squared = 1 - F.mse_loss(network(hands[..., :2]), hands[..., 2]) / hands[..., 2].var(0).mean()
    print(f"R squared on {len(hands):,} hands of val: {r_squared:.2f}")
    save_file(network.half().state_dict(), output_path)


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(*sys.argv[1:])
