"""The `hrnet` estimator against MMPose, with the same seeded weights, on the CPU and on a GPU if there is one."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import slrpipe
from helpers.cli import run_cli
from helpers.paths import EXAMPLES
from helpers.videos import decode_images, write_video
from slrpipe import PoseOptions, SlrpipeError
from slrpipe.pose.estimators.hrnet.crops import crop_frame
from slrpipe.pose.estimators.hrnet.estimator import HRNetEstimator
from slrpipe.pose.estimators.hrnet.model import HRNetModel
from slrpipe.pose.estimators.mmpose import CONFIGS, MMPoseModel
from slrpipe.pose.estimators.mmpose_compat import import_mmpose
from slrpipe.pose.estimators.official_weights import OFFICIAL_WEIGHTS
from slrpipe.pose.wholebody import MIRRORED_KEYPOINTS
from slrpipe.utils.devices import AdaptiveBatcher, list_available_devices
from slrpipe.utils.torch_load import read_state_dict
from slrpipe.video.reader import convert_images_to_frames

DEVICES = list_available_devices()[:2]
BOX = np.array([130.5, -20.25, 520, 470], np.float32)  # with padding, it extends beyond the image
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture(scope="module")
def images():
    return decode_images(EXAMPLES[0])[24:28]


def load_both_models(size, weights_path, flip_test, device):
    options = PoseOptions(weights=str(weights_path), flip_test=flip_test, full_precision=True, device="cpu")
    return HRNetModel(options, torch.device(device)), MMPoseModel(replace(options, config=CONFIGS[size]))


def crop_image(image, size):
    return crop_frame(next(convert_images_to_frames([image], 25)), BOX, size)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("size", "flip_test"), [("w48", True), ("w32", False)])
def test_crops_and_heatmaps_match_mmpose(size, flip_test, device, seeded_weights, images):
    model, reference = load_both_models(size, seeded_weights(size), flip_test, device)
    batches = []
    reference.model.data_preprocessor.register_forward_pre_hook(lambda _, inputs: batches.append(inputs[0]))
    reference.model.test_cfg["output_heatmaps"] = True
    [sample] = import_mmpose().inference_topdown(reference.model, images[0][..., ::-1].copy(), BOX[None])
    expected_crop = batches[0]["inputs"][0].permute(1, 2, 0).flip(2)  # (H, W, 3), RGB
    expected = torch.as_tensor(sample.pred_fields.heatmaps)
    assert expected.std() > 0.05
    with torch.inference_mode():
        assert (model.compute_heatmaps(expected_crop[None].to(device))[0].cpu() - expected).abs().max() < 1e-4
    # The crops are equal, except for rounding differences in a few pixels.
    difference = abs(crop_image(images[0], model.input_size).image - expected_crop.float().numpy())
    assert difference.max() <= 1
    assert difference.mean() < 0.01


def generate_heatmaps(seed, height, width):
    """Return noisy Gaussians at random positions, some on or beyond the border, and one heatmap with no peak."""
    rng = np.random.default_rng(seed)
    x, y = np.meshgrid(np.arange(width), np.arange(height))
    centre_x, centre_y, sigma, correlation, peak = (
        rng.uniform(low, high, (133, 1, 1)) for low, high in ((-1, width), (-1, height), (2, 4), (-0.4, 0.4), (0.1, 1))
    )
    dx, dy = x - centre_x, y - centre_y
    heatmaps = peak * np.exp(-(dx**2 + dy**2 + 2 * correlation * dx * dy) / (2 * sigma**2)) + rng.normal(
        0, 0.003, dx.shape
    )
    heatmaps[7] = -0.01 - abs(heatmaps[7])
    return torch.from_numpy(heatmaps.astype(np.float32))


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("use_dark", [True, False])
@pytest.mark.parametrize("flip_test", [True, False])
def test_decoded_keypoints_match_mmpose(flip_test, use_dark, device, seeded_weights, images):
    model, reference = load_both_models("w32", seeded_weights("w32"), flip_test, device)
    model.decoder.use_dark = reference.model.head.decoder.unbiased = use_dark
    original = generate_heatmaps(1, 64, 48)
    mirrored = 0.9 * original[MIRRORED_KEYPOINTS].flip(-1) + 0.002 * torch.rand(
        original.shape, generator=torch.manual_seed(0)
    )
    reference_heatmaps, heatmaps = iter([original, mirrored]), torch.stack([original, mirrored]).to(device)
    reference.model.head.forward = lambda _: next(reference_heatmaps)[None].clone()
    model.network.forward = lambda crops: heatmaps[: len(crops)]
    crop = crop_image(images[0], model.input_size)
    [expected], actual = reference(images[0], [BOX]), crop.map_to_frame(model([crop.image])[0].numpy())
    assert abs(actual - expected)[:, :2].max() < 0.05
    np.testing.assert_allclose(actual[:, 2], expected[:, 2], atol=1e-6)


@pytest.mark.parametrize("device", DEVICES)
def test_half_precision_heatmaps_approximate_full_precision(device, seeded_weights, images):
    options = PoseOptions(weights=str(seeded_weights("w32")))
    crops = torch.tensor(crop_image(images[0], (192, 256)).image[None], device=device)
    models = (HRNetModel(replace(options, full_precision=setting), crops.device) for setting in (False, True))
    with torch.inference_mode():
        half, full = (model.compute_heatmaps(crops) for model in models)
    assert half.dtype == torch.float32
    assert (half - full).std() < 0.05 * full.std()
    assert torch.backends.cudnn.allow_tf32  # the default, which full_precision must not change for the process


def test_no_constant_is_copied_from_the_cpu(seeded_weights):
    """Such a copy synchronises with the GPU. The meta device substitutes for a GPU."""

    class DeviceCheck(TorchDispatchMode):
        def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
            tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor) and leaf.ndim]
            assert all(tensor.is_meta for tensor in tensors), operation
            return operation(*args, **(kwargs or {}))

    model = HRNetModel(PoseOptions(weights=str(seeded_weights("w32")), flip_test=True), torch.device("meta"))
    crops = torch.empty(2, 256, 192, 3, dtype=torch.uint8, device="meta")
    with DeviceCheck():
        assert model.compute_keypoints(crops).shape == (2, 133, 3)


@needs_cuda
def test_concurrent_clips_on_cuda_match_cpu(seeded_weights):
    options = PoseOptions("hrnet", str(seeded_weights("w32")), full_precision=True)
    clips = [decode_images(path)[10:50] for path in EXAMPLES]
    with ThreadPoolExecutor(len(clips)) as threads:
        poses = list(threads.map(partial(slrpipe.estimate_pose, pose=options, device="cuda"), clips))
    for clip, pose in zip(clips, poses, strict=True):
        difference = abs(pose.keypoints - slrpipe.estimate_pose(clip, options, device="cpu").keypoints)
        assert difference[..., 2].max() < 1e-4
        assert np.quantile(difference[..., :2], 0.9) < 0.05  # seeded weights give flat heatmaps, with ties for the peak


@pytest.mark.parametrize("device", DEVICES)
def test_extract_matches_mmpose_with_official_checkpoint_format(device, seeded_weights, images, tmp_path):
    """The signer occupies a small region of a frame that the reader downscales."""
    write_video(tmp_path / "distant.mp4", [np.pad(image, ((600, 120), (1100, 180), (0, 0))) for image in images[:2]])
    state = read_state_dict(seeded_weights("w32"))
    checkpoint = {
        "meta": {"lr": np.float64(0.1), "sigmas": np.ones(3)},
        "state_dict": {key.replace("head.", "keypoint_head."): value for key, value in state.items()},
    }
    torch.save(checkpoint, tmp_path / OFFICIAL_WEIGHTS["w32"], _use_new_zipfile_serialization=False)
    options = ["--pose-weights", OFFICIAL_WEIGHTS["w32"], "--flip-test", "--format", "npy", "--device", device]
    for name, extra_options in {"hrnet": ["--full-precision"], "mmpose": ["--pose-config", CONFIGS["w32"]]}.items():
        result = run_cli(
            "extract", "distant.mp4", "--out", name, "--pose", name, *options, *extra_options, cwd=tmp_path
        )
        assert result.stdout + result.stderr == ""
    actual, expected = (np.load(tmp_path / name / "distant.mp4.npy") for name in ("hrnet", "mmpose"))
    assert actual.shape == (2, 133, 3)
    assert np.median(abs(actual - expected)[..., :2]) < 0.05
    assert np.median(actual[..., 0]) > 1100
    assert np.quantile(actual[..., 1], 0.1) > 450


@pytest.mark.parametrize(
    ("file_name", "size", "use_dark"),
    [
        (OFFICIAL_WEIGHTS["w48"], (288, 384), True),
        (OFFICIAL_WEIGHTS["w48-sam-slr"], (288, 384), False),
        ("custom.pth", (192, 256), True),
    ],
)
def test_weights_file_name_selects_input_size_and_decoder(file_name, size, use_dark, seeded_weights, tmp_path):
    (tmp_path / file_name).symlink_to(seeded_weights("w32"))
    model = HRNetModel(PoseOptions(weights=str(tmp_path / file_name)), torch.device("cpu"))
    assert (model.input_size, model.decoder.use_dark) == (size, use_dark)


@pytest.fixture
def estimator(seeded_weights):
    """Its network is a stub, which returns the red value at the centre of a crop as every score."""
    estimator = HRNetEstimator(PoseOptions(weights=str(seeded_weights("w32")), device="cpu"))
    estimator.batch_sizes = []

    def run_stub(crops):
        estimator.batch_sizes.append(len(crops))
        return torch.stack([torch.full((133, 3), float(crop[128, 96, 0])) for crop in crops])

    run_stub.input_size = estimator._model.input_size
    estimator._model = run_stub
    return estimator


def test_concurrent_clips_share_batches_and_get_their_own_results(estimator, images):
    barrier, submit = threading.Barrier(2), estimator._inference_executor.submit

    def submit_after_barrier(function):
        barrier.wait(60)
        return submit(function)

    def track_scores(red_value):
        image = images[0].copy()
        image[..., 0] = red_value
        return [frame.people[0][0, 2] for frame in estimator.track(convert_images_to_frames([image], 25))]

    estimator._inference_executor.submit = submit_after_barrier
    with ThreadPoolExecutor(2) as threads:
        assert list(threads.map(track_scores, (180, 200))) == [[180], [200]]
    assert estimator.batch_sizes == [2]


def test_decoding_runs_at_most_two_batches_ahead(estimator, images):
    frames = convert_images_to_frames([images[0]] * 30, 25)
    detections = estimator.track(frames)
    assert next(detections).time == 0
    assert len(list(frames)) >= 30 - (2 * estimator._batcher.size + 1)


def test_out_of_memory_error_halves_batch_size():
    def run_batch(batch, max_batch_size):
        if len(batch) > max_batch_size:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return torch.tensor(batch)

    batcher = AdaptiveBatcher(16)
    assert batcher.map(partial(run_batch, max_batch_size=5), range(30)).tolist() == list(range(30))
    assert batcher.size == 4
    with pytest.raises(SlrpipeError, match="`device` to cpu"):
        batcher.map(partial(run_batch, max_batch_size=0), range(3))
