"""The values that migrations supply for the model files of earlier releases."""

import pytest

from kinpipe.runtime.migrations import migrate_encoder_record, migrate_model_metadata


def make_photo_metadata(encoder="dlib", synthetic=False, **preprocessing):
    return {
        "kind": "photos",
        "preprocessing": {"encoder": encoder, **preprocessing},
        "held_out": {"synthetic": synthetic},
    }


@pytest.mark.parametrize(("layout", "channel_count"), [("grid", 100), ("holistic", 1)])
def test_version_1_video_model_gets_its_input_format(layout, channel_count):
    metadata = migrate_model_metadata({"kind": "videos", "preprocessing": {"rppg": {"layout": layout}}})
    assert metadata["preprocessing"] == {"rppg": {"layout": layout}, "kinds": ["video"], "channels": channel_count}


@pytest.mark.parametrize(
    ("metadata", "expected"),
    [
        (make_photo_metadata(), 0.9887),
        (make_photo_metadata("arcface.onnx"), 0.6),
        (make_photo_metadata(synthetic=True), 0.9999),
        (make_photo_metadata(same_person_cosine=0.5), 0.5),
    ],
)
def test_same_person_threshold_is_supplied_only_if_missing(metadata, expected):
    assert migrate_model_metadata(metadata)["preprocessing"]["same_person_cosine"] == expected


def test_migration_is_idempotent():
    migrated = migrate_model_metadata(make_photo_metadata())
    assert migrate_model_metadata(migrated) == migrated


@pytest.mark.parametrize(("header", "pixels"), [(b"..._minusscalar0...", "raw"), (b"...Conv_0...", "signed")])
def test_version_1_encoder_gets_its_pixel_range(header, pixels, tmp_path):
    (path := tmp_path / "encoder.onnx").write_bytes(header)
    assert migrate_encoder_record({}, lambda: path)["onnx"] == {"pixels": pixels}
