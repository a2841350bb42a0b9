from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("terminals", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="share",
            name="shell_id",
            field=models.CharField(blank=True, help_text="Tells it from later terminals of that name", max_length=64),
        ),
    ]
