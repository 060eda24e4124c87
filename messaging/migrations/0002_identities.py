from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("messaging", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="job",
            name="left",
            field=models.JSONField(default=dict),
        ),
        migrations.AddField(
            model_name="job",
            name="target_uid",
            field=models.CharField(blank=True, max_length=32),
        ),
    ]
