"""A message-driven worker that answers requests. From this folder: waypost worker quoting"""

import waypost

PRICES = {"tea": 4, "coffee": 5}


@waypost.message_driven("examples/quotes", concurrency=4)
def quote(message: waypost.Message) -> dict[str, int]:
    """An unknown product raises, so its request ends in the dead-letter queue as a KeyError."""
    return {"price": PRICES[message.body["product"]] * message.body["quantity"]}
