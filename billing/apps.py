from django.apps import AppConfig
from django.db.models.signals import post_migrate, post_save


class BillingConfig(AppConfig):
    name = "billing"
    verbose_name = "Quotas and billing"

    def ready(self) -> None:
        from accounts.teams import first_team_created
        from billing import defaults

        post_migrate.connect(defaults.install, sender=self)
        post_save.connect(defaults.open_account, sender="accounts.Team")
        first_team_created.connect(defaults.lift_limits)
