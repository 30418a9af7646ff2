"""Prints Markdown tables one row at a time, so that an interrupted benchmark keeps its finished rows."""


def print_header(*titles):
    print_row(*titles)
    print("|---" * len(titles) + "|", flush=True)


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)
