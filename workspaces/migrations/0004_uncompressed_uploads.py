from django.db import migrations


class Migration(migrations.Migration):
    """Chunks pass through once, and compressing them would cost more time than writing them."""

    dependencies = [("workspaces", "0003_images")]

    operations = [
        migrations.RunSQL("ALTER TABLE workspaces_uploadchunk ALTER data SET STORAGE EXTERNAL", migrations.RunSQL.noop)
    ]
