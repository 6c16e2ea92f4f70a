"""What the Python agents share. The orders are invented."""

INSTRUCTIONS = "You help a shop's customers with their orders. Be brief."
STATUSES = {"A-1041": "shipped", "A-1042": "packing"}


def lookup_order(order_id: str) -> str:
    """Get an order's status."""
    return f"{order_id}: {STATUSES.get(order_id, 'unknown')}"
