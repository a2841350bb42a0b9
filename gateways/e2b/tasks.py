from common.celery import app
from gateways.e2b.models import Grant
from workspaces.lifecycle.states import GONE


@app.task
def clear_up() -> None:
    """Forget which keys had the tokens of sandboxes that are gone."""
    Grant.objects.filter(sandbox__workspace__state__in=GONE).delete()
