from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("shop", "0001_idempotency")]
    operations = [
        migrations.CreateModel("Wallet", [
            ("id", models.AutoField(primary_key=True)),
            ("cents", models.PositiveIntegerField()),
        ]),
        migrations.CreateModel("Payment", [
            ("id", models.AutoField(primary_key=True)),
            ("receipt", models.TextField()),
            ("cents", models.PositiveIntegerField()),
            ("wallet", models.ForeignKey("Wallet", models.CASCADE, null=True)),
        ]),
    ]
