from tests.pages.conftest import dashboard, signed_in_state, team  # noqa: F401
