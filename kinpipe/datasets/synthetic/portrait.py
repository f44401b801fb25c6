"""Renders a face from shaded ellipses. It is fast to draw, and dlib detects it."""

from dataclasses import dataclass

import cv2
import numpy as np

_DARKEST_SKIN_RGB = np.array([88.0, 58, 44])
_LIGHTEST_SKIN_RGB = np.array([226.0, 182, 156])
# The extent of the drawing, in interocular distances.
_HALF_WIDTH = 1.5
_TOP = -1.75
_BOTTOM = 2.2


@dataclass(frozen=True)
class FaceAppearance:
    """The parameters of a rendered face."""

    tone: float = 0.6  # 0 is the darkest skin, 1 the lightest.
    redness: float = 0.0  # This and the following range from about -1 to 1.
    face_width: float = 0.0
    mouth_width: float = 0.0


@dataclass
class Portrait:
    """A rendered head, as layers for compositing."""

    colour: np.ndarray  # (height, width, 3) RGB, premultiplied by `opacity`
    opacity: np.ndarray  # (height, width)
    skin: np.ndarray  # (height, width) relative pulse amplitude


def render_portrait(appearance: FaceAppearance, face_width_px: float) -> Portrait:
    """Render a head with the given `appearance`, whose face is about `face_width_px` pixels wide."""
    interocular_px = face_width_px / 2.25
    x = np.arange(-_HALF_WIDTH, _HALF_WIDTH, 1 / interocular_px, dtype=np.float32)[None]
    y = np.arange(_TOP, _BOTTOM, 1 / interocular_px, dtype=np.float32)[:, None]
    layers = np.zeros((len(y), x.size, 5), np.float32)  # RGB, opacity, skin

    def draw_ellipse(
        cx: float, cy: float, rx: float, ry: float, rgb: np.ndarray, blur: float, pulse_gain: float
    ) -> None:
        """Composite an ellipse and its mirror image, feathered over the fraction `blur` of the radius."""
        radius = np.hypot((np.abs(x) - cx) / rx, (y - cy) / ry)
        alpha = np.clip((1 - radius) / max(blur, 1.5 / (interocular_px * min(rx, ry))) + 0.5, 0, 1)[..., None]
        layers[:] += alpha * (np.array([*rgb, 1, pulse_gain], np.float32) - layers)

    tint = 1 + 0.04 * appearance.redness * np.array([1, -0.5, -0.7])
    skin_rgb = (_DARKEST_SKIN_RGB + appearance.tone * (_LIGHTEST_SKIN_RGB - _DARKEST_SKIN_RGB)) * tint
    hair_rgb = np.array([30.0, 24, 22])
    width = 1.14 + 0.04 * appearance.face_width
    draw_ellipse(0, -0.35, width + 0.14, 1.25, hair_rgb, 0, 0)
    draw_ellipse(0, 0.35, width, 1.55, 0.82 * skin_rgb, 0, 0.7)
    draw_ellipse(0, 0.3, width - 0.22, 1.3, skin_rgb, 0.4, 1)
    draw_ellipse(0.5, -0.04, 0.34, 0.2, 0.68 * skin_rgb, 0.9, 0.7)  # eye sockets
    draw_ellipse(0.55, -0.32, 0.33, 0.06, hair_rgb + 0.1 * skin_rgb, 0.5, 0)
    draw_ellipse(0.5, 0, 0.2, 0.075, 0.4 * skin_rgb + 110, 0, 0)
    draw_ellipse(0.5, -0.01, 0.09, 0.085, hair_rgb, 0, 0)
    draw_ellipse(0.17, 0.45, 0.08, 0.3, 0.84 * skin_rgb, 1.2, 1)  # the sides of the nose
    draw_ellipse(0, 0.71, 0.27, 0.09, 0.68 * skin_rgb, 0.8, 0.8)
    draw_ellipse(0.12, 0.7, 0.07, 0.04, 0.35 * skin_rgb, 0.5, 0)
    draw_ellipse(0, 1.12, 0.42 + 0.03 * appearance.mouth_width, 0.13, skin_rgb * [0.75, 0.55, 0.58], 0.3, 0.3)
    draw_ellipse(0, 1.1, 0.42 + 0.03 * appearance.mouth_width, 0.025, 0.3 * skin_rgb, 0.5, 0)
    texture = cv2.GaussianBlur(
        np.random.default_rng(0).standard_normal(layers.shape[:2], np.float32), (0, 0), interocular_px / 40
    )
    return Portrait(layers[..., :3] * (1 + 0.012 * texture / texture.std())[..., None], layers[..., 3], layers[..., 4])
