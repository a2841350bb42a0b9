from django.urls import path

from gateways.e2b.envd import access, filesystem, interpreter, processes, rpc, transfer  # noqa: F401

urlpatterns = [
    path("health", access.health),
    path("files", transfer.files),
    *rpc.urlpatterns,
    path("execute", interpreter.execute),
    path("contexts", interpreter.all_contexts),
    path("contexts/<id>", interpreter.change_context, {"restart": False}),
    path("contexts/<id>/restart", interpreter.change_context, {"restart": True}),
]
