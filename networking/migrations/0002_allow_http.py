from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("networking", "0001_initial")]

    operations = [
        migrations.AddField(
            model_name="secret",
            name="allow_http",
            field=models.BooleanField(default=False, help_text="Whether it also goes to its domains without TLS"),
        ),
    ]
