"""Recognise, fetch, compress and caption images. A bad image never raises: it is left as it was.

Imports are relative, because the AstrBot plugin carries a copy of this folder.
"""

from ._captions import Captions
from ._images import Images
from ._options import Compression, Downloads
from ._picture import Picture, identify

__all__ = ["Captions", "Compression", "Downloads", "Images", "Picture", "identify"]
