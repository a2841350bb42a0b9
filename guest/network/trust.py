"""Has programs trust the authority with which the host's proxy ends TLS for the domains of bound secrets."""

import os

from guest.filesystem import system_files
from guest.network import files

# Debian and Alpine; Fedora; SUSE.
_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")
_ANCHOR = "/usr/local/share/ca-certificates/roost.crt"
"""From here `update-ca-certificates` puts it back into the bundle that it rewrites."""
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO", "PIP_CERT")


def install(certificate: bytes) -> dict[str, str]:
    """Add the certificate to the system's bundle. Return the variables for programs that bring their own list."""
    files.write(alone := f"{files.OWN_FOLDER}/ca.crt", certificate)
    files.write(_ANCHOR, certificate)
    bundle = next(filter(os.path.exists, _BUNDLES), _BUNDLES[0])
    trusted = system_files.read(bundle)
    if certificate not in trusted:
        trusted += b"\n" + certificate
        if not files.write(os.path.realpath(bundle), trusted):
            files.write(bundle := f"{files.OWN_FOLDER}/ca-bundle.crt", trusted)
    return dict.fromkeys(_BUNDLE_VARIABLES, bundle) | {"NODE_EXTRA_CA_CERTS": alone}
