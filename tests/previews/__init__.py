from pathlib import Path


def serve_site(api, workspace):
    """Run site.py in a workspace, as the service `web` on port 3000."""
    route, program = f"/workspaces/{workspace['id']}", Path(__file__).with_name("site.py").read_bytes()
    api.put(f"{route}/files", params={"path": "web.py"}, content=program).raise_for_status()
    api.put(f"{route}/services/web", json={"command": "exec python3 web.py 3000"}).raise_for_status()
