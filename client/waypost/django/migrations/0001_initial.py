from django.db import migrations, models
from django.utils import timezone


class Migration(migrations.Migration):
    initial = True

    operations = [
        migrations.CreateModel(
            name="InboxRecord",
            fields=[
                ("key", models.CharField(max_length=64, primary_key=True, serialize=False)),
                ("handled", models.DateTimeField(db_index=True, default=timezone.now)),
            ],
        ),
        migrations.CreateModel(
            name="OutboxMessage",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("destination", models.TextField()),
                ("envelope", models.BinaryField()),
                ("created", models.DateTimeField(default=timezone.now)),
                ("error", models.TextField(default="")),
                ("parked", models.BooleanField(default=False)),
            ],
        ),
    ]
