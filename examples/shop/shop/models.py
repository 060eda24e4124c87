"""Only an order's reference is unique: nothing here but the inbox stops a second invoice."""

from django.db import models


class Order(models.Model):
    reference = models.CharField(max_length=40, unique=True)
    amount = models.PositiveIntegerField()


class Invoice(models.Model):
    reference = models.CharField(max_length=40)
    amount = models.PositiveIntegerField()


class Shipment(models.Model):
    reference = models.CharField(max_length=40)


class Notification(models.Model):
    reference = models.CharField(max_length=40)
