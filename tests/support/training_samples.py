"""A synthetic sample for MASt3R's prompt tuning."""

import torch

from setsolve.inference.networks.mast3r.prediction import TrainingSample

from .synthetic_weights import synthetic_images


@torch.no_grad()
def create_training_sample(model):
    """The fused pointmap is the mean of the previous keyframe's pointmaps in three pairs, predicted without prompts."""
    # The label seeds the images.
    images = torch.from_numpy(synthetic_images("lesson", 4, 32, 48)).to(model.enc_norm.weight.device)
    tokens = model.encode_images(images)
    fused_pointmap = model.predict_first_pointmap(tokens[[1, 1, 1]], tokens[[0, 2, 3]]).mean(dim=0)
    return TrainingSample(
        newest_image=images[0],
        previous_image=images[1],
        previous_pointmap=fused_pointmap,
        earlier_images=(images[2], images[3]),
    )
