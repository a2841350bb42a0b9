"""The variables that point clients at a Roost."""

import shlex


def text(url: str, api_key: str) -> str:
    """Return the shell lines that export the variables.

    Every address that the E2B and Daytona SDKs know is set: if one is missing, they send the key to their cloud.
    """
    variables = {
        "ROOST_URL": url,
        "ROOST_API_KEY": api_key,
        **dict.fromkeys(["E2B_API_URL", "E2B_SANDBOX_URL", "E2B_VOLUME_API_URL"], url),
        "E2B_DOMAIN": "localhost",
        "E2B_API_KEY": api_key,
        "E2B_VALIDATE_API_KEY": "false",
        **dict.fromkeys(["DAYTONA_API_URL", "DAYTONA_V0_API_URL", "DAYTONA_V2_API_URL"], f"{url}/daytona"),
        "DAYTONA_API_KEY": api_key,
    }
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
