"""The torch implementation of dlib's face recognition network."""

import dlib
import numpy as np
import pytest

from kinpipe.faces.alignment import crop_dlib_chip
from kinpipe.faces.dlib_resnet import DlibResnet, parse_dlib_tensors
from kinpipe.runtime.dlib_weights import ENCODER_FILENAME, find_model_file
from tests.helpers.faces import get_face_image, get_face_landmarks


def test_descriptor_matches_dlib():
    chip = crop_dlib_chip(get_face_image(), get_face_landmarks(), 150)
    expected = dlib.face_recognition_model_v1(str(find_model_file(ENCODER_FILENAME))).compute_face_descriptor(chip)
    *_, dense_weights = parse_dlib_tensors(find_model_file(ENCODER_FILENAME).read_bytes())
    _, feature_maps = DlibResnet(find_model_file(ENCODER_FILENAME)).compute_feature_maps(chip[None])
    assert (feature_maps.mean((2, 3)) @ dense_weights.view(256, 128))[0].numpy() == pytest.approx(
        np.array(expected), abs=1e-4
    )


def test_dlib_network_runs_on_given_device():
    network = DlibResnet(find_model_file(ENCODER_FILENAME), "meta")
    assert all(tensor.is_meta for layer in network._layers for tensor in layer)
    assert all(
        feature_maps.is_meta for feature_maps in network.compute_feature_maps(np.zeros((5, 150, 150, 3), np.uint8))
    )
