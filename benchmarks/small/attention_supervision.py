"""An auxiliary loss that supervises one attention head with the true patch correspondences between frames.

Without it, neither network learned to match views in its first 15 minutes of training on a CPU.
"""

import torch

_MIN_MATCH_AFFINITY = 0.1


def compute_attention_logits(queries, keys):
    return queries.float() @ keys.float().mT / keys.shape[-1] ** 0.5


def compute_patch_affinities(batch, patch_size_px):
    """(clips, patches, patches) over all frames: a Gaussian of the 3D distance between patch centres.

    It is 1 for the same surface point in another frame, and 0 within a frame.
    """
    centers = batch.sample_patch_centers(patch_size_px)
    frame_indices = torch.arange(centers.shape[1:3].numel(), device=centers.device) // centers.shape[2]
    width_px = batch.camera_points.shape[3]
    patch_footprints = batch.depth.mean(dim=(2, 3))[:, frame_indices, None] * patch_size_px / width_px
    points = centers.flatten(1, 2)
    distances = (points[:, :, None] - points[:, None]).norm(dim=3) / patch_footprints
    return (-2 * distances**2).exp() * (frame_indices[:, None] != frame_indices)


def compute_attention_loss(logits, affinities):
    """The KL divergence of the attention from the normalised `affinities`, averaged over queries that have a match.

    `logits` is (layers, clips, queries, keys), and `affinities` is (clips, queries, keys).
    """
    has_match = (affinities.amax(dim=2) > _MIN_MATCH_AFFINITY).float()
    target = affinities / affinities.sum(dim=2, keepdim=True).clamp(min=1e-9)
    divergences = (torch.xlogy(target, target) - target * logits.float().log_softmax(dim=3)).sum(dim=3).mean(dim=0)
    return (divergences * has_match).sum() / has_match.sum().clamp(min=1)
