import tomllib

from foldline._base.settings import validate
from tests.test_docs import examples


def test_the_examples_run():
    for example in examples("images.md", "python"):
        exec(example, {})
    for example in examples("images.md", "toml"):
        validate(tomllib.loads(example))
