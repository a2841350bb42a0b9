# Sourced by the scripts beside it.

umask 022 # Roost's unprivileged processes read what these scripts install
root=$(realpath "$(dirname "${BASH_SOURCE[0]}")/..")
venv=$(realpath --canonicalize-missing "${ROOST_VENV:-$root/.venv}")

fail() {
    echo "$*" >&2
    exit 1
}

as_root=()
((EUID == 0)) || as_root=(sudo --preserve-env)
