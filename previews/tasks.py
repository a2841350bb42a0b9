from common.celery import app
from previews import passes


@app.task
def forget_expired() -> None:
    passes.forget_expired()
