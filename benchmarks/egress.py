"""Download speed from a workspace, through the egress proxy, beside the same download made by the host itself.

sudo .venv/bin/python -m benchmarks.egress [--runtime container] [--mib 1024]

The server is a test host in a network namespace, so no byte leaves the machine.
"""

import argparse
import statistics

from machines import shell
from tests.networking.guests import ALLOWLIST, Guest
from tests.networking.world import ALLOWED, World, build_images
from tests.support import temporary_workspace

REPEATS = 5
CURL = "curl --silent --show-error --fail --output /dev/null --write-out %{speed_download}"
CASES = {
    "HTTPS, public": ("https://allowed.test", {"mode": "public"}),
    "HTTPS, allow list": ("https://allowed.test", ALLOWLIST),
    "HTTP, allow list": ("http://allowed.test", ALLOWLIST),
    "HTTPS with a bound secret": ("https://api.allowed.test", {"secrets": ["TOKEN"]}),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runtime", default="container")
    parser.add_argument("--mib", type=int, default=1024)
    options = parser.parse_args()
    build_images()
    with (
        World() as world,
        world.stack() as stack,
        stack.client() as api,
        temporary_workspace(api, runtime=options.runtime) as workspace,
    ):
        guest = Guest(api, workspace).trusting(world)
        secret = {"name": "TOKEN", "value": "a-value-of-usual-length", "domains": ["api.allowed.test"]}
        api.post("/secrets", json=secret).raise_for_status()
        from_host = [*CURL.split(), "--noproxy", "*", "--cacert", world.certificate, "--connect-to", f"::{ALLOWED}:"]
        print(f"{options.runtime}, {options.mib} MiB, Gbit/s as median (least to most) of {REPEATS}")
        for title, (origin, network) in CASES.items():
            guest.set_network(**network)
            url, direct, proxied = f"{origin}/zeros/{options.mib}", [], []
            for _ in range(REPEATS):  # in turns, so that both meet the same load
                direct.append(float(shell.run(*from_host, url, timeout_s=600)))
                proxied.append(float(guest.output(f'{CURL} --header "Key: $TOKEN" {url}')))
            ratio = statistics.median(proxied) / statistics.median(direct)
            print(f"{title:26} direct {_gbit(direct)}  proxied {_gbit(proxied)}  ratio {ratio:.2f}")


def _gbit(bytes_per_s: list[float]) -> str:
    median, least, most = (pick(bytes_per_s) * 8e-9 for pick in (statistics.median, min, max))
    return f"{median:.2f} ({least:.2f} to {most:.2f})"


if __name__ == "__main__":
    main()
