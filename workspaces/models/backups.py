from django.db import models


class BackupRun(models.Model):
    """How a `roost backup` ended. Only the last good run is kept, and the last that fell short after it."""

    taken_at = models.DateTimeField()
    place = models.TextField()
    encrypted = models.BooleanField(default=False)
    shares_disk = models.BooleanField(default=False, help_text="Its place is on a disk that the data is on too")
    problem = models.TextField(blank=True, help_text="Why it failed, or what it lacks; empty if it is good")

    def __str__(self) -> str:
        return f"backup to {self.place}"
