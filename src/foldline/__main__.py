import sys


def main() -> None:
    # A status line runs after every reply, and importing the parser would take most of its time.
    if sys.argv[1:] in (["status"], ["status", "--line"]):
        from foldline._base import proxies

        sys.exit(proxies.status("--line" in sys.argv))
    from foldline import _cli

    _cli.main()


if __name__ == "__main__":
    main()
