"""A client that sends images through the proxy, in any format."""

import base64
import contextlib
from functools import lru_cache

from PIL import Image

from tests.fake import Provider, Say, serving
from tests.images.samples import from_uri, noise, saved
from tests.promises.formats import FORMATS
from tests.serve.rig import proxy


@lru_cache(maxsize=64)
def screenshot(seed, size=(200, 150), detail=20) -> str:
    """Base64 of a PNG, with a square of `detail` pixels a side that does not compress."""
    image = Image.new("RGB", size, "white")
    image.paste(noise((detail, detail), seed=seed))
    return base64.b64encode(saved(image, compress_level=1)).decode()


def sources(value) -> list[str]:
    """The images in a request, as data URIs or links."""
    if isinstance(value, list):
        return [source for item in value for source in sources(item)]
    if not isinstance(value, dict):
        return []
    if "media_type" in value:
        return [f"data:{value['media_type']};base64,{value['data']}"]
    held = value.get("url") or value.get("image_url")
    return [held] if isinstance(held, str) else sources(list(value.values()))


def shown(seen) -> list[str]:
    return [source.rpartition(",")[2] for source in sources(seen.body)]


def sizes(seen) -> list[tuple[int, int]]:
    return [(each.width, each.height) for each in map(from_uri, sources(seen.body))]


class Agent:
    def __init__(self, wire, provider, upstream, stack):
        self.wire, self.format, self.provider, self.items = wire, FORMATS[wire], provider, []
        self._upstream, self._stack, self.calls = upstream, stack, []
        self.model, self.folds = "m", []

    def start(self, **settings):
        """Start a proxy. A second one has nothing of the first but its store."""
        self._stack.close()
        settings = {"window": 200_000, "mode": "fit"} | settings
        self.client = self._stack.enter_context(proxy(self._upstream, **settings))
        self.core = self.client.core
        self.core.listeners.append(self._count_folds)
        return self

    def _count_folds(self, call):
        if call.kind in ("reply", "recall") and call.prepared.folded:
            self.folds.append(len(self.provider.seen) - 1)

    def body(self):
        return {"model": self.model} | self.format.body("Be brief.", self.items)

    def send(self, *says):
        """The model gives these replies in turn. Returns the last request that it saw."""
        waiting = list(says or [Say("I see.")])
        self.provider.model = lambda seen: waiting.pop(0)
        answer = self.client.post(self.body(), wire=self.wire)
        assert answer.status == 200, answer.body
        items, self.calls = self.format.reply(answer.json)
        self.items += items
        return self.provider.seen[-1]

    def ask(self, text, images=(), *says):
        self.items.append(self.format.user(text, images))
        return self.send(*says)

    def ask_by_link(self, url):
        part = {
            "chat": {"type": "image_url", "image_url": {"url": url, "detail": "high"}},
            "messages": {"type": "image", "source": {"type": "url", "url": url}},
            "responses": {"type": "input_image", "image_url": url, "detail": "high"},
        }[self.wire]
        self.items.append({"role": "user", "content": [part]})
        return self.send()

    def give(self, image, *says):
        """Answer each waiting call with an image, or a list of them."""
        images = [image] if isinstance(image, str) else image
        self.items += self.format.results([(id, "Done.", images) for id in self.calls])
        if self.wire == "chat":
            self.items.append(self.format.user("The screenshot:", images))
        return self.send(*says)

    def breaks(self):
        """The requests that did not extend the one before."""
        return [seen.number for seen in self.provider.seen if not seen.extends]


@contextlib.contextmanager
def running(wire):
    provider = Provider()
    with serving(provider) as upstream, contextlib.ExitStack() as stack:
        yield Agent(wire, provider, upstream, stack)
