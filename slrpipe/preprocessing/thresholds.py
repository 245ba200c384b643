"""The heights at which normalisation and segmentation count a hand as raised.

Each is a y coordinate: shoulder widths below the shoulders' midpoint. A larger value is lower in the image.
"""

MAX_RAISED_HAND_Y = 1.15  # cropped videos show no hand below this, so such a hand is ignored in every source
MAX_WAIST_SIGN_Y = 1.4  # hands that never rise above this are hanging
WAIST_SIGN_MARGIN = 0.25  # in a sign at the waist, a hand counts down to this far below the clip's highest hand
MAX_RAISED_WRIST_Y = 1.0  # within a sign, an undetected hand is interpolated while its wrist is above this
MAX_ACTIVE_WRIST_Y = 0.8  # a wrist above this starts or continues a segment, even if its hand is undetected
MAX_SEGMENT_PEAK_Y = 0.95  # a segment whose hands never rise above this is idle motion
RESTING_WRIST_Y = 1.3
