import pytest
import torch
from learners import cohort_of
from sklearn.metrics import f1_score

from cohortreg.config.learning import Segmentation
from cohortreg.networks.transbts import TransBts, soft_dice


def test_the_default_sizes_are_the_originals():
    with torch.device("meta"):
        network = TransBts(cohort_of(3, 4, 128), Segmentation(patch_voxels=128))
    assert network.positions.shape == (16**3, 512)
    blocks = [(level[-1][-1].weight.shape[0], len(level) - 1) for level in network.encoder]
    assert blocks == [(16, 1), (32, 2), (64, 2), (128, 4)]
    layers = [(x.self_attn.num_heads, x.linear1.out_features) for x in network.transformer[1:]]
    assert layers == [(8, 4096)] * 4 and network.transformer[1].norm_first


def test_inference_has_no_dropout():
    network = TransBts(cohort_of(2, 3), Segmentation(width=2, token_width=8, mlp_width=8)).eval()
    images = torch.rand(1, 3, 32, 32)
    assert network(images).equal(network(images))
    assert not network.train()(images).equal(network(images))


def test_the_soft_dice_of_hard_labels_is_the_f1_score():
    right, found = torch.randint(3, (2, 2, 9000), generator=torch.Generator().manual_seed(0))
    dice = soft_dice(*(torch.eye(3)[labels].mT for labels in (found, right)))
    assert dice == pytest.approx(f1_score(right.flatten(), found.flatten(), average=None), abs=1e-3)
