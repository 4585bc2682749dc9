"""Keys name tenants, go no further than the proxy, and keep tenants apart."""

import pytest

from foldline import FoldlineError
from foldline._base.settings import validate
from foldline._serve.server import check_address
from foldline._serve.tenants import Tenants
from foldline._store.tenants import settings_of
from tests.fake import Say
from tests.serve.rig import TOOL, request
from tests.serve.team import BLUE, OPERATOR, RED, SETTINGS, keyed, team

CREDENTIALS = ("authorization", "x-api-key", "api-key", "x-foldline-key")


@pytest.fixture
def served(upstream):
    with team(upstream) as served:
        yield served


@pytest.fixture
def client(served):
    return served[0]


def test_each_way_to_carry_a_key_names_the_tenant_and_relays_only_the_providers(served, provider):
    client, tenants = served
    for sent, relayed in [
        (keyed(RED) | {"Authorization": "Bearer sk:1"}, {"authorization": "Bearer sk:1"}),
        ({"Authorization": f"Bearer {RED}:sk:1"}, {"authorization": "Bearer sk:1"}),
        ({"authorization": f"bearer  {RED}: sk"}, {"authorization": "bearer sk"}),
        ({"x-api-key": f"{RED}:sk"}, {"x-api-key": "sk"}),
        ({"api-key": f"{RED}:sk"}, {"api-key": "sk"}),
        ({"Authorization": f"Bearer {RED}", "x-api-key": f"{RED}:"}, {}),
    ]:
        assert client.post(request(), sent | {"Host": "foldline.example"}).status == 200
        seen = provider.seen[-1].headers
        assert {name: seen[name] for name in CREDENTIALS if name in seen} == relayed
    assert tenants.cores["red"].store.conversations()
    assert not tenants.cores["blue"].store.conversations()


def test_without_one_known_key_nothing_is_relayed_or_read(client, provider, caplog):
    provider.routes["/v1/models"] = {"data": []}
    for headers in [
        {},
        keyed(""),
        keyed(RED[:-1]),
        keyed(OPERATOR),
        {"Authorization": "Bearer sk-of-the-provider"},
        {"Authorization": f"Bearer {RED}x:sk"},
        keyed(RED) | {"x-api-key": BLUE},
    ]:
        answers = [client.post(request(), headers, wire) for wire in ("chat", "messages")]
        answers += [
            client.get(path, headers) for path in ("/v1/models", "/_foldline/api/conversations")
        ]
        assert {answer.status for answer in answers} == {401}, headers
        assert "Foldline" in answers[0].json["error"]["message"]
    assert not provider.seen and "0123456789" not in caplog.text
    assert client.get("/v1/models", keyed(RED)).json == {"data": []}
    assert client.get("/healthz", {"Host": "10.0.0.7:8484"}).status == 200


def test_a_key_that_is_also_in_a_place_that_is_relayed_is_refused(client, provider):
    assert client.post(request(), keyed(RED) | {"Authorization": f"sk:{RED}"}).status == 400
    assert client.post(request(), keyed(RED) | {RED: "1"}).status == 400
    for path in (f"/v1/chat/completions?key={RED}", f"/v1/chat/completions?{RED}"):
        assert client.send("POST", path, request(), keyed(RED)).status == 400
    assert not provider.seen


def test_a_proxy_without_keys_does_not_relay_the_header_either(upstream, provider):
    with team(upstream, keys={}) as (client, _):
        assert client.post(request(), keyed(RED) | {"x-api-key": "a:b"}).status == 200
    seen = provider.seen[0].headers
    assert "x-foldline-key" not in seen and seen["x-api-key"] == "a:b"


def test_the_same_history_brings_nothing_of_another_tenants(client, provider):
    provider.model = lambda seen: (
        Say("ok") if seen.results else Say("", [("recall", {"handle": "m2"})])
    )
    body = request(40, tools=[TOOL])
    said = client.post(body, keyed(RED)).json["choices"][0]["message"]
    body["messages"] += [said, {"role": "user", "content": "Go on."}]
    provider.model = lambda seen: Say("ok")
    for key, has_hidden_round in ((RED, True), (BLUE, False)):
        client.post(body, keyed(key))
        roles = [message["role"] for message in provider.seen[-1].body["messages"]]
        assert ("tool" in roles) == has_hidden_round


def test_the_inspector_shows_a_tenant_its_own_conversations_only(served):
    client, tenants = served
    client.post(request(40), keyed(RED))
    id = tenants.cores["red"].store.conversations()[0].id
    listing, own = "/_foldline/api/conversations", f"/_foldline/api/conversation?id={id}"
    assert id.encode() in client.get(listing, keyed(RED)).body
    assert id.encode() not in client.get(listing, keyed(BLUE)).body
    assert [client.get(own, keyed(key)).status for key in (RED, BLUE)] == [200, 404]


@pytest.mark.parametrize("route", ["call?id={id}&n=1", "original?point={id}&handle=m2"])
def test_the_inspector_gives_calls_and_originals_to_their_own_tenant_only(served, route):
    client, tenants = served
    client.post(request(40), keyed(RED))
    client.post(request(), keyed(BLUE))
    path = "/_foldline/api/" + route.format(id=tenants.cores["red"].store.conversations()[0].id)
    answers = [client.get(path, headers) for headers in (keyed(RED), keyed(BLUE), {})]
    assert [answer.status for answer in answers] == [200, 404, 401]
    assert [b"plum0" in answer.body for answer in answers] == [True, False, False]


def test_what_the_upstream_says_of_everyone_is_not_relayed(client, provider):
    provider.routes["/slots"] = [{"prompt": "another tenant's"}]
    for path in ("/slots", "/v1/slots/0", "/%73lots", "/v1/metrics"):
        assert client.get(path, keyed(RED)).status == 403


def test_a_web_page_is_refused_even_with_a_key(client):
    assert client.post(request(), keyed(RED) | {"Origin": "https://example.com"}).status == 403


def test_no_tenants_store_or_memory_lies_within_anothers(tmp_path):
    settings = validate(SETTINGS | {"store": tmp_path / "s.db", "memory": tmp_path / "memory"})
    red = settings_of(settings, "red")
    assert (red.store, red.memory) == (f"{tmp_path}/s.red.db", f"{tmp_path}/memory/.tenants/red")
    assert not red.keys


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "10.0.0.7", "foldline.example"])
def test_beyond_loopback_keys_are_needed(host):
    with pytest.raises(FoldlineError, match="needs Foldline keys"):
        check_address(host, 8484, None, keyed=False)
    check_address(host, 8484, None, keyed=True)


@pytest.mark.parametrize("key", [f"{RED}:x", f"{RED} x", f"{RED}é", OPERATOR])
def test_a_key_that_could_not_work_is_refused_at_the_start(key):
    with pytest.raises(FoldlineError, match=r"key of red|metrics_key") as caught:
        Tenants(validate(SETTINGS | {"store": ":memory:", "keys": {"red": key}}))
    assert "0123456789" not in str(caught.value)


@pytest.mark.parametrize("name", ["memory", "metrics_key", "summarizer_model"])
def test_a_setting_typed_below_the_keys_does_not_become_a_key(name):
    with pytest.raises(FoldlineError, match=f"`{name}` is a setting"):
        validate({"keys": {"red": RED, name: "/srv/foldline/easy"}})


@pytest.mark.parametrize(
    "entry", [{BLUE: "blue"}, {"b0123456789abcdef": "blue"}, {"b": "0123456789"}]
)
def test_a_faulty_entry_is_refused_without_its_key(entry):
    with pytest.raises(FoldlineError, match=r"entry 2 .* 16 characters") as caught:
        validate({"keys": {"red": RED} | entry})
    assert "0123456789" not in str(caught.value)
