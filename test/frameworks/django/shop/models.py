from django.db import models


class Wallet(models.Model):
    cents = models.PositiveIntegerField()


class Payment(models.Model):
    receipt = models.TextField()
    cents = models.PositiveIntegerField()
    wallet = models.ForeignKey(Wallet, models.CASCADE, null=True)
