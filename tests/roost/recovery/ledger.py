"""Checking the meter against the event history, which are written apart from each other."""

import itertools
import json

_DUMP = """
    import json
    from billing.models import Interval
    from workspaces.models import Event, Workspace

    history = {}
    for event in Event.objects.filter(kind__in=["state", "held", "released"]).order_by("id"):
        entry = history.setdefault(str(event.workspace_id), {"states": [], "billed": []})
        entry["states"].append(["held" if event.kind == "held" else event.state, event.created_at.timestamp()])
    for row in Interval.objects.filter(vcpu__gt=0, subject_id__in=Workspace.objects.values("pk")).order_by("id"):
        span = [row.started_at.timestamp(), row.ended_at and row.ended_at.timestamp()]
        entry = history[str(row.subject_id)]
        if entry.get("name", row.name) != row.name and entry["billed"][-1][1] == span[0]:  # a rename splits a run
            span[0] = entry["billed"].pop()[0]
        entry["billed"].append(span)
        entry["name"] = row.name
    print(json.dumps(history))
"""


def billed_runs(stack):
    """By workspace, the spans of billed CPU time. Each is asserted to be one stay in `running`, and not held."""
    history = json.loads(stack.python(_DUMP))
    for workspace_id, entry in history.items():
        stays = itertools.pairwise([*entry["states"], [None, None]])
        ran = [[since, until] for (state, since), (_, until) in stays if state == "running"]
        assert len(ran) == len(entry["billed"]), (workspace_id, entry)
        for happened, billed in zip(itertools.chain(*ran), itertools.chain(*entry["billed"]), strict=True):
            # The meter counts whole seconds, and reads the clock a moment after the event.
            assert billed == happened or abs(billed - happened) < 2, (workspace_id, entry)
    return {workspace_id: entry["billed"] for workspace_id, entry in history.items()}
