import waypost
from shop.models import Invoice, Notification, Shipment
from waypost.django import once


@waypost.message_driven("shop/orders", concurrency=2)
@once
def bill(message: waypost.Message) -> None:
    invoice = Invoice.objects.create(**message.body)
    message.session.send("shop/billed", {"reference": invoice.reference})


@waypost.message_driven("shop/billed", subscription="shipping")
@once
def ship(message: waypost.Message) -> None:
    Shipment.objects.create(reference=message.body["reference"])


@waypost.message_driven("shop/billed", subscription="notifications")
@once
def notify(message: waypost.Message) -> None:
    Notification.objects.create(reference=message.body["reference"])
