"""What the admin panel and the metrics know of backups."""

from dataclasses import dataclass
from datetime import timedelta

from django.db import transaction
from django.utils import timezone

from workspaces.models import BackupRun

OVERDUE_AFTER = timedelta(days=2)


@dataclass(frozen=True)
class Status:
    good: BackupRun | None
    """The last backup that holds everything."""
    failed: BackupRun | None
    """The last run, if it failed or lacks something."""

    @property
    def age(self) -> timedelta | None:
        return timezone.now() - self.good.taken_at if self.good else None

    @property
    def overdue(self) -> bool:
        return self.age is not None and self.age > OVERDUE_AFTER


@transaction.atomic
def record(run: BackupRun) -> None:
    outdated = BackupRun.objects.exclude(problem="") if run.problem else BackupRun.objects.all()
    outdated.delete()
    run.save()


def status() -> Status:
    return Status(BackupRun.objects.filter(problem="").last(), BackupRun.objects.exclude(problem="").last())
