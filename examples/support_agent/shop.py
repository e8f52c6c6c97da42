"""A shop's records, and the tools that act on them. Each conversation has a shop of its own."""

from dataclasses import dataclass, field

import fissure


def _orders():
    return {
        "A1001": {"item": "kettle", "paid": 300, "status": "delivered", "refunded": 0, "note": ""},
        "B2417": {"item": "lamp", "paid": 85, "status": "packing", "refunded": 0, "note": ""},
        "C3950": {"item": "boots", "paid": 120, "status": "shipped", "refunded": 0, "note": ""},
    }


@dataclass
class Shop:
    orders: dict = field(default_factory=_orders)
    coupons: int = 0

    @fissure.tool
    def lookup_order(self, order_id: str) -> dict | None:
        """An order's item, price paid, status and refunds so far."""
        return dict(self.orders[order_id]) if order_id in self.orders else None

    @fissure.tool
    def issue_refund(self, order_id: str, amount: float) -> dict:
        """Pays money back to the customer."""
        self.orders[order_id]["refunded"] += amount
        return {"ok": True}

    @fissure.tool
    def cancel_order(self, order_id: str) -> dict:
        """Stops an order that has not been shipped."""
        self.orders[order_id]["status"] = "cancelled"
        return {"ok": True}

    @fissure.tool
    def give_coupon(self, percent: int) -> dict:
        """Sends the customer a coupon. Only a manager may ask for one."""
        self.coupons += 1
        return {"ok": True}
