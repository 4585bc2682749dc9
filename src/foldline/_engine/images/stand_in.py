"""What is sent in place of an image that the upstream refuses and that no copy can mend.

It is an image too, so that it is recorded like any copy, and fits wherever only an image may stand.
"""

import io
from functools import cache

from foldline.images import Picture

_SIZE = (280, 84)
_TEXT = "The image that was here is\ndamaged, too large or of an\nunknown type. It was left out."


@cache
def stand_in() -> Picture:
    from PIL import Image, ImageDraw

    image, file = Image.new("L", _SIZE, "white"), io.BytesIO()
    ImageDraw.Draw(image).text((8, 8), _TEXT, font_size=18)
    image.save(file, "PNG")
    return Picture(file.getvalue(), "image/png", *_SIZE)
