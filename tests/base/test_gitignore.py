import random
import subprocess

from foldline._base.gitignore import Ignores

RULES = ["*", "*.md", "a/", "a", "a/*", "a/**", "**/b", "/x.md", "b/", "*/", "a/**/x.md", "["]
PATHS = ["x.md", "y.txt", "a/x.md", "a/y.txt", "a/b/x.md", "a/b/y.txt", "b/x.md"]


def test_nested_and_negated_rules_ignore_what_git_ignores(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    for path in PATHS:
        (tmp_path / path).parent.mkdir(exist_ok=True)
        (tmp_path / path).touch()
    chance = random.Random(1)
    for _ in range(60):
        files = [[chance.choice(["", "!"]) + r for r in chance.sample(RULES, 3)] for _ in range(2)]
        for folder, rules in zip(("", "a"), files, strict=True):
            (tmp_path / folder / ".gitignore").write_text("\n".join(rules))
        command = ["git", "-c", "core.excludesFile=", "check-ignore", *PATHS]
        by_git = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True).stdout
        assert list(filter(Ignores(tmp_path).is_ignored, PATHS)) == by_git.split(), files
