from tests.support import eventually, run


def test_a_service_is_started_again_when_it_ends_or_is_told_to(site):
    def pid():
        return site.api.get(f"{site.route}/services/web").json()["pid"]

    first = pid()
    same = site.api.put(f"{site.route}/services/web", json={"command": "exec python3 web.py 3000"})
    assert same.json()["pid"] == first
    run(site.api, {"id": site.id}, f"kill -9 {first}")
    second = eventually(lambda: (now := pid()) != first and now)
    site.api.post(f"{site.route}/services/web/restart").raise_for_status()
    eventually(lambda: pid() not in (None, second))
    site.wait()
    assert site.api.get(f"{site.route}/services/web/logs").text.count("listening") >= 2


def test_a_service_has_its_settings_and_ends_when_removed(site):
    service = f"{site.route}/services/job"
    site.ask("suspend")
    body = {"command": 'echo "$A $PWD $(id -un)"; exec sleep 600', "env": {"A": "b"}, "cwd": "/tmp", "user": "root"}
    site.api.put(service, json=body).raise_for_status()
    eventually(lambda: site.api.get(f"{service}/logs").text == "b /tmp root\n")
    pid = site.api.get(service).json()["pid"]

    assert site.api.delete(service).status_code == 204
    eventually(lambda: run(site.api, {"id": site.id}, f"test -e /proc/{pid}")["exit_code"] == 1)
    assert site.api.delete(service).json()["code"] == "unknown_service"
    assert [each["name"] for each in site.api.get(f"{site.route}/services").json()["items"]] == ["web"]


def test_a_service_that_cannot_start_says_why(site):
    service = f"{site.route}/services/lost"
    site.api.put(service, json={"command": "true", "cwd": "/nowhere"}).raise_for_status()
    eventually(lambda: "/nowhere" in site.api.get(service).json()["message"])
    site.api.delete(service).raise_for_status()


def test_bad_services_are_refused(site, stranger):
    services = f"{site.route}/services"
    huge = {"command": "true", "env": dict.fromkeys("abc", "x" * 100000)}
    assert site.api.put(f"{services}/a b", json={"command": "true"}).status_code == 422
    assert site.api.put(f"{services}/a", json={"command": ""}).status_code == 422
    assert site.api.put(f"{services}/a", json=huge).status_code == 413
    assert stranger.api.put(f"{services}/a", json={"command": "true"}).status_code == 404
    assert len(site.api.get(services).json()["items"]) == 1
