"""Image formats, orientations, crops and label files of photos, through face detection."""

import cv2
import numpy as np
import pandas as pd
import pytest
from PIL import Image

from kinpipe.datasets.exclusions import ExclusionReason, get_reason_code
from kinpipe.datasets.photos import list_photos, read_photos
from kinpipe.datasets.synthetic.portrait import FaceAppearance
from kinpipe.faces.detection import find_face
from kinpipe.faces.images import open_photo
from kinpipe.faces.selection import select_photos
from kinpipe.runtime.errors import Unusable
from tests.helpers.faces import get_face_image, get_face_landmarks
from tests.helpers.media import render_photo
from tests.helpers.photo_sets import make_group_photo, save_face, write_fiw


@pytest.fixture(scope="module")
def pixels():
    return get_face_image()


@pytest.fixture(scope="module")
def landmarks():
    return get_face_landmarks().ravel().tolist()


def write_exif_rotated(pixels, path):
    exif = Image.Exif()
    exif[0x0112] = 6  # Orientation: rotate 90 degrees clockwise to display.
    Image.fromarray(pixels).rotate(90, expand=True).save(path, exif=exif, quality=95)


def write_transparent_top(pixels, path):
    rgba = np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])
    rgba[:20] = (255, 0, 0, 0)
    Image.fromarray(rgba).save(path)


def convert_to_grey(pixels):
    return np.asarray(Image.fromarray(pixels).convert("L"))


WRITERS = {
    "rotated.jpg": write_exif_rotated,
    "alpha.png": write_transparent_top,
    "grey.png": lambda pixels, path: Image.fromarray(convert_to_grey(pixels)).save(path),
    "grey16.png": lambda pixels, path: Image.fromarray(convert_to_grey(pixels) * np.uint16(257)).save(path),
    "cmyk.jpg": lambda pixels, path: Image.fromarray(pixels).convert("CMYK").save(path),
}


@pytest.mark.parametrize("filename", WRITERS)
def test_orientation_and_colour_mode_do_not_move_landmarks(filename, pixels, landmarks, tmp_path):
    WRITERS[filename](pixels, tmp_path / filename)
    actual = find_face(np.asarray(open_photo(tmp_path / filename))).landmarks
    assert np.abs(np.subtract(actual, landmarks)).mean() < 1.5


def test_transparent_pixels_become_grey(pixels, tmp_path):
    write_transparent_top(pixels, tmp_path / "a.png")
    assert open_photo(tmp_path / "a.png").getpixel((0, 0)) == (128, 128, 128)


def compute_decoding_error(path, expected):
    return np.abs(np.asarray(open_photo(path), int) - expected).mean()


@pytest.mark.parametrize("filename", ["a.heic", "a.avif", "a.jfif"])
def test_lossy_format_is_decoded(filename, pixels, tmp_path):
    Image.fromarray(pixels).save(tmp_path / filename, quality=90)
    assert compute_decoding_error(tmp_path / filename, pixels) < 2.5


def write_truncated_jpeg(pixels, path, removed_byte_count):
    Image.fromarray(pixels).save(path, quality=90)
    path.write_bytes(path.read_bytes()[:-removed_byte_count])
    return path


def test_jpeg_without_end_marker_is_decoded(pixels, tmp_path):
    assert compute_decoding_error(write_truncated_jpeg(pixels, tmp_path / "a.jpg", 2), pixels) < 2.5


def test_truncated_jpeg_is_unreadable(pixels, tmp_path):
    with pytest.raises(Unusable, match="unreadable"):
        open_photo(write_truncated_jpeg(pixels, tmp_path / "a.jpg", 200))


@pytest.mark.parametrize("scale", [np.float32(1 / 255), np.int32(2**23), np.uint32(2**24)])
def test_32_bit_colour_tiff_is_scaled_to_8_bits(scale, pixels, tmp_path):
    options = [cv2.IMWRITE_TIFF_COMPRESSION, 1] if scale.dtype.kind == "f" else []
    cv2.imwrite(str(tmp_path / "a.tif"), pixels[..., ::-1] * scale, options)
    assert compute_decoding_error(tmp_path / "a.tif", pixels) < 2.5


@pytest.mark.parametrize("scale", [np.float32(1 / 255), np.float32(1), np.int32(257), np.int32(2**23)])
def test_32_bit_grey_tiff_is_scaled_to_8_bits(scale, pixels, tmp_path):
    grey = convert_to_grey(pixels)
    Image.fromarray(grey * scale).save(tmp_path / "a.tif")
    assert np.abs(np.asarray(open_photo(tmp_path / "a.tif"), int)[..., 0] - grey).max() <= 1


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_rotated_face_is_detected_upright(quarter_turns, pixels, landmarks):
    face = find_face(np.ascontiguousarray(np.rot90(pixels, -quarter_turns)))
    assert face.turns == quarter_turns
    assert face.landmarks == landmarks


def make_half_occluded_crop():
    crop = render_photo(FaceAppearance(), side_px=128)
    crop[:, 60:] = crop[:, 60:].mean((0, 1))
    return crop


def test_low_confidence_upright_crop_is_used_without_detection():
    assert not find_face(make_half_occluded_crop()).detected


FACELESS_IMAGES = {
    "rotated low-confidence crop": lambda: np.rot90(make_half_occluded_crop()).copy(),
    "noise": lambda: np.random.default_rng(0).integers(0, 256, (128, 128, 3), dtype=np.uint8),
    "gradient": lambda: np.linspace((200, 150, 100), (90, 60, 40), 128).astype(np.uint8)[:, None].repeat(128, 1),
    "uniform": lambda: np.full((600, 800, 3), 99, np.uint8),
}


@pytest.mark.parametrize("name", FACELESS_IMAGES)
def test_image_without_detectable_face_is_excluded(name):
    with pytest.raises(Unusable, match="no face"):
        find_face(FACELESS_IMAGES[name]())


def test_much_larger_face_is_selected():
    assert find_face(make_group_photo(70, 160)).box[0] == pytest.approx(300, abs=15)


def test_faces_of_similar_size_are_ambiguous():
    with pytest.raises(Unusable, match="several faces: 2"):
        find_face(make_group_photo(115, 100))


@pytest.mark.parametrize(("face_number", "expected_x"), [(1, 100), (2, 300)])
def test_face_number_counts_from_the_left(face_number, expected_x):
    assert find_face(make_group_photo(115, 100), face_number).box[0] == pytest.approx(expected_x, abs=15)


def test_face_number_beyond_face_count_is_rejected():
    with pytest.raises(Unusable, match="number 3"):
        find_face(make_group_photo(115, 100), 3)


@pytest.fixture(scope="module")
def csv_dataset(tmp_path_factory):
    """Return the root of a photos.csv data set with two crops of one photograph and two group photos."""
    root = tmp_path_factory.mktemp("photos")
    for seed, name in enumerate(["dad/party_face1.jpg", "son/Party face 2.png", "son/1.png", "dad/1.png"]):
        save_face(root / name, 0, seed)
    for name, right_width_px in (("both.png", 108), ("unclear.png", 110)):
        Image.fromarray(make_group_photo(100, right_width_px)).save(root / name)
    rows = ["dad/party_face1.jpg;007", "son/Party face 2.png;NA", "son/1.png;NA", "dad/1.png;007", "unclear.png;NA"]
    (root / "photos.csv").write_text("\n".join(["Photo;Subject;Face", *rows, "both.png;007;2", "both.png;NA;1"]))
    (root / "kinship.csv").write_text("subject_a,subject_b,relation\nNA,007,son-father\n")
    return root


@pytest.fixture(scope="module")
def csv_photos(csv_dataset, tmp_path_factory):
    """Return the usable and the excluded photos of `csv_dataset` in one table."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("KINPIPE_CACHE", str(tmp_path_factory.mktemp("cache")))
        samples, excluded = select_photos(csv_dataset, *list_photos(csv_dataset))
    return pd.concat([samples.table, excluded]).set_index("photo")


def test_photo_links_are_put_in_canonical_order(csv_dataset):
    assert read_photos(csv_dataset).links.to_numpy().tolist() == [["007", "NA", "F-S"]]


def test_faces_from_one_photograph_share_a_source(csv_photos):
    actual = csv_photos.index[csv_photos.duplicated("source", keep=False)].tolist()
    assert actual == ["both.png#1", "both.png#2", "dad/party_face1.jpg", "son/Party face 2.png"]


def test_face_column_selects_a_face_in_a_group_photo(csv_photos):
    assert csv_photos.loc["both.png#1", "box"][0] < 200 < csv_photos.loc["both.png#2", "box"][0]


def test_group_photo_without_face_number_is_excluded(csv_photos):
    assert csv_photos["reason"].dropna().map(get_reason_code)[lambda codes: codes != ""].to_dict() == {
        "unclear.png": ExclusionReason.SEVERAL_FACES
    }


def test_resized_copy_in_another_family_excludes_both_photos(tmp_path):
    root = write_fiw(tmp_path, families=5)
    original, copy = "train/F0000/MID1/P00000_face0.jpg", "train/F0004/MID2/copy.png"
    Image.open(root / original).resize((200, 200)).save(root / copy)
    reasons = select_photos(root, *list_photos(root))[1].set_index("photo")["reason"]
    duplicate_reasons = reasons[reasons.map(get_reason_code) == ExclusionReason.DUPLICATE]
    assert duplicate_reasons.str.rpartition(" ")[2].to_dict() == {original: copy, copy: original}
