from tests.support.api import ok, refusal


def test_a_key_stands_for_one_request_of_one_credential_while_its_row_lasts(api, new_team):
    def create(api, size_gib=1):
        return api.post("/volumes", json={"size_gib": size_gib}, headers={"Idempotency-Key": "the same"})

    first, stranger = ok(create(api))["id"], new_team().api
    assert ok(create(api))["id"] == first
    assert refusal(create(api, size_gib=2)) == (409, "idempotency_conflict")
    assert ok(create(stranger))["id"] != first
    ok(api.delete(f"/volumes/{first}"))
    second = ok(create(api))["id"]
    assert second != first
    ok(api.delete(f"/volumes/{second}"))
