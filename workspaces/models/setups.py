from django.conf import settings
from django.db import models

from workspaces.models.workspaces import Workspace


class Setup(models.Model):
    """What a workspace was asked to do once it ran, and how that went."""

    class State(models.TextChoices):
        WAITING = "waiting"
        RUNNING = "running"
        DONE = "done"
        FAILED = "failed"

    UNFINISHED = (State.WAITING, State.RUNNING)

    workspace = models.OneToOneField(Workspace, models.CASCADE, primary_key=True, related_name="setup")
    git_url = models.TextField(blank=True)
    branch = models.TextField(blank=True)
    git_secret = models.TextField(blank=True, help_text="Its name")
    script = models.TextField(blank=True)
    dotfiles_url = models.TextField(blank=True)
    state = models.CharField(max_length=10, choices=State, default=State.WAITING)
    attempt = models.PositiveIntegerField(default=1)
    error = models.TextField(blank=True)
    output = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.state


class Dotfiles(models.Model):
    """The repository that the dashboard offers for a user's next workspace."""

    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+")
    url = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.url
