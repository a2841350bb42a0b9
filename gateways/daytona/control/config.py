"""The deployment's settings. The SDK reads them to learn that there is no separate analytics server."""

from django.conf import settings
from ninja import Router

from accounts.callers import ApiRequest
from gateways.conventions import Json
from gateways.daytona import sandboxes, wire

router = Router()


@router.get("/config", auth=None)
async def get_config(request: ApiRequest) -> Json:
    return {
        "version": "roost",
        "environment": "roost",
        "oidc": dict.fromkeys(["issuer", "clientId", "audience", "provider"], ""),
        "linkedAccountsEnabled": False,
        "announcements": {},
        "proxyTemplateUrl": settings.ROOST_PREVIEW_URL.replace("*", "{{PORT}}-{{sandboxId}}"),
        "proxyToolboxUrl": wire.url("toolbox"),
        "defaultSnapshot": sandboxes.DEFAULT_IMAGE,
        "dashboardUrl": settings.ROOST_URL,
        "maxAutoArchiveInterval": 0,
        "maintananceMode": False,  # spelt so in the protocol
    }
