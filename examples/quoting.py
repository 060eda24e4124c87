"""A message-driven worker that answers requests. From this folder: waypost worker quoting"""

import waypost

PRICES = {"tea": 4, "coffee": 5}


@waypost.message_driven("examples/quotes", concurrency=4, final_errors=KeyError)
def quote(message: waypost.Message) -> dict[str, int]:
    """For an unknown product the caller gets RequestFailed, and the request is a dead letter."""
    return {"price": PRICES[message.body["product"]] * message.body["quantity"]}
