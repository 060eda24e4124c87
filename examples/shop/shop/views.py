from django import forms
from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.views.decorators.http import require_POST

from shop.models import Order
from waypost.django import send

CREDIT_LIMIT = 1000


class OrderForm(forms.Form):
    reference = forms.CharField(max_length=40)  # the buyer's, so a repeated request is harmless
    amount = forms.IntegerField(min_value=1, max_value=1_000_000)


@require_POST
def place_order(request: HttpRequest) -> JsonResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=400)
    details = form.cleaned_data
    with transaction.atomic():
        order, created = Order.objects.get_or_create(
            reference=details["reference"], defaults=details
        )
        if created:
            send("shop/orders", details, properties={"reference": order.reference})
        if order.amount > CREDIT_LIMIT:
            transaction.set_rollback(True)  # undoes the send along with the order
            return JsonResponse({"declined": order.reference}, status=402)
    return JsonResponse({"accepted": order.reference}, status=201)
