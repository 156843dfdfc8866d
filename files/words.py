"""Wording that messages share."""


def counted(count: int, noun: str) -> str:
    """Such as "1 photo" and "2,000 photos"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
