"""Dollars and tokens, as a person reads them."""

from moothall.v1.budget_pb2 import Cap, Spending


def dollars(usd: float) -> str:
    return f"${usd:,.{4 if 0 < usd < 0.01 else 2}f}"


def cap(most: Cap) -> str:
    """Empty if there is none."""
    usd = dollars(most.usd) if most.HasField("usd") else ""
    tokens = f"{most.tokens:,} tokens" if most.HasField("tokens") else ""
    return " or ".join(filter(None, [usd, tokens]))


def spending(spent: Spending) -> str:
    if not spent.tokens:
        return "nothing"
    kinds = {
        "cached": spent.cached_tokens,
        "estimated": spent.estimated_tokens,
        "with no known price": spent.unpriced_tokens,
    }
    notes = ", ".join(
        f"{'all' if count == spent.tokens else f'{count:,}'} {kind}"
        for kind, count in kinds.items()
        if count
    )
    price = f"{dollars(spent.usd)} for " if spent.unpriced_tokens < spent.tokens else ""
    return f"{price}{spent.tokens:,} tokens{f' ({notes})' if notes else ''}"


def rate(usd_per_million: float) -> str:
    return f"Tokens with no known price count as {dollars(usd_per_million)} a million."
