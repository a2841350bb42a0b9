"""Failures that a test forces."""


def fail_once(monkeypatch, owner, name):
    """Make the first call of `owner.name` raise. Later calls do what they did before."""
    original = getattr(owner, name)

    def fail(*args, **kwargs):
        monkeypatch.setattr(owner, name, original)
        raise RuntimeError(f"{name} was made to fail")

    monkeypatch.setattr(owner, name, fail)
