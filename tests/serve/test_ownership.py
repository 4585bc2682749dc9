"""Tenants who share the upstream's key cannot use each other's stored responses."""

import re

import pytest

from foldline._store import erase
from tests.serve.team import BLUE, RED, keyed, team

SHARED = {"Authorization": "Bearer sk-shared"}


def ask(client, key, **fields):
    return client.post({"model": "m", "input": "Hi."} | fields, keyed(key) | SHARED, "responses")


def id_of(answer):
    return re.search(rb'"(resp_\w+)"', answer.body)[1].decode()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("enabled", [True, False])
def test_only_its_own_tenant_may_name_a_response(upstream, provider, stream, enabled):
    with team(upstream, enabled=enabled) as (client, _):
        id = id_of(ask(client, RED, input="The code is 4711.", stream=stream))
        # An echoed field gives no claim.
        ask(client, BLUE, metadata={"id": id}, stream=stream)
        for key, status in ((BLUE, 404), (RED, 200)):
            answers = [ask(client, key, previous_response_id=id)]
            for method, path, body in [
                ("GET", f"/v1/responses/{id}", None),
                ("GET", f"/responses//{id}/input_items?limit=5", None),
                ("GET", f"/v1/%72esponses/{id}/", None),
                ("DELETE", f"/v1/responses/{id}", None),
                ("POST", f"/v1/responses/{id}/cancel", None),
                ("POST", "/v1/responses/compact", {"model": "m", "previous_response_id": id}),
                ("POST", "/v1/responses/input_tokens", {"model": "m", "previous_response_id": id}),
            ]:
                answers.append(client.send(method, path, body, keyed(key) | SHARED))
            assert {answer.status for answer in answers} == {status}
            assert ("4711" in provider.seen[-1].text) == (key == RED)
        assert client.get("/v1/responses", keyed(BLUE)).status == 403


def test_conversations_that_the_upstream_keeps(upstream, provider):
    provider.routes["/v1/conversations"] = {"id": "conv_1"}
    provider.routes["/v1/responses"] = {"id": "resp_1"}
    with team(upstream) as (client, _):
        client.send("POST", "/v1/conversations", {}, keyed(RED))
        for key, status in ((BLUE, 404), (RED, 200)):
            assert client.get("/v1/conversations/conv_1/items", keyed(key)).status == status
            for named in ("conv_1", {"id": "conv_1"}):
                assert ask(client, key, conversation=named).status == status
            assert client.get("/v1/responses/resp_1", keyed(key)).status == status
        ask(client, BLUE, request_id="resp_1")
        assert client.get("/v1/responses/resp_1", keyed(BLUE)).status == 404


def test_an_id_outlasts_forget_but_not_the_retention(upstream):
    with team(upstream) as (client, tenants):
        core, answer = tenants.cores["red"], ask(client, RED)
        path = f"/v1/responses/{id_of(answer)}"
        core.forget(answer.headers["X-Foldline-Conversation"])
        assert client.get(path, keyed(BLUE)).status == 404
        assert client.send("DELETE", path, None, keyed(RED)).status == 200
        erase.expire(core.store, core.clock() + 1)
        assert client.get(path, keyed(RED)).status == 404


def test_without_keys_any_id_is_relayed(client):
    assert client.get("/v1/responses/resp_elsewhere").status == 200
