"""`zimt cache`."""

from argparse import Namespace

from zimt.cli.display import say, size_in_bytes
from zimt.driver import cache
from zimt.errors import ZimtError


def main(options: Namespace) -> None:
    entries = cache.entries()
    size = size_in_bytes(sum(facts.st_size for _, facts in entries))
    held = f"{len(entries)} {'entry' if len(entries) == 1 else 'entries'}, {size}"
    if options.action == "show":
        say(f"{cache.folder()}: {held}, of at most {size_in_bytes(cache.limit())}")
        return
    try:
        cache.trim(0)
    except OSError as error:
        raise ZimtError(f"cannot clear {cache.folder()}: {error.strerror or error}") from None
    say(f"{cache.folder()}: removed {held}")
