"""Credentials, TLS and proxies."""

import hashlib
import ssl

import anyio
import pytest
import trustme
from support.servers import Response, Server

from fissure import CallError, Case, InputError
from fissure._calls.pool import Pool
from fissure._types.errors import EndpointStopped
from fissure.targets import Auth, HttpTarget, Tls

pytestmark = pytest.mark.anyio
HELLO = Case.of("Hello")


def target_at(app, **more):
    return HttpTarget(url=app.url, body={"message": "{{input}}"}, **more)


def oauth(issuer):
    return Auth(type="oauth2", token_url=issuer.url, client_id="me", client_secret="s3cret!")


def issuing(lifetime=3600):
    return Server(lambda r: {"access_token": f"issued-{r.number}", "expires_in": lifetime})


@pytest.mark.parametrize(
    ("settings", "secret"),
    [
        ({"auth": Auth(type="bearer", token="bearer-token-1")}, "bearer-token-1"),
        # The example of RFC 7617.
        (
            {"auth": Auth(type="basic", username="Aladdin", password="open sesame")},
            "QWxhZGRpbjpvcGVuIHNlc2FtZQ==",
        ),
        ({"headers": {"Authorization": "Token custom-token-2"}}, "custom-token-2"),
        ({"auth": Auth(type="python", call=lambda _: {"Authorization": "hooked-3"})}, "hooked-3"),
    ],
)
async def test_an_echoed_credential_is_masked_even_at_the_cut(settings, secret):
    def echo(request):
        return Response("x" * 293 + request.headers["authorization"].split()[-1], 401)

    with Server(echo) as app, pytest.raises(EndpointStopped) as caught:
        target = target_at(app, **settings)
        await Pool(target).call(lambda: target.send(HELLO))
    assert app.requests[0].headers["authorization"].endswith(secret)
    assert secret[:5] not in str(caught.value)


async def test_a_revoked_token_is_renewed_once_for_all_callers():
    def answer(request):
        fresh = request.headers["authorization"] == "Bearer issued-2"
        return Response("ok", 200 if fresh else 401, delay=0.01)

    with issuing() as issuer, Server(answer) as app:
        target = target_at(app, auth=oauth(issuer))
        pool = Pool(target)
        async with anyio.create_task_group() as tasks:
            for _ in range(8):
                tasks.start_soon(pool.call, lambda: target.send(HELLO))
    assert [request.form for request in issuer.requests] == [
        {"grant_type": "client_credentials"}
    ] * 2


async def test_a_token_is_renewed_before_it_expires():
    with issuing(lifetime=0.05) as issuer, Server(lambda r: r.headers["authorization"]) as app:
        target = target_at(app, auth=oauth(issuer))
        await target.send(HELLO)
        await anyio.sleep(0.05)
        assert (await target.send(HELLO)).text == "Bearer issued-2"


async def test_tokens_that_never_work_stop_the_run():
    with issuing() as issuer, Server(lambda r: Response(r.headers["authorization"], 401)) as app:
        target = target_at(app, auth=oauth(issuer))
        with pytest.raises(EndpointStopped) as caught:
            await Pool(target).call(lambda: target.send(HELLO))
    assert len(app.requests) == 3 and "issued" not in str(caught.value)


async def test_a_refused_client_stops_the_run_before_the_app_is_called():
    refusal = Response({"error": "invalid_client"}, 400)
    with (
        Server(lambda _: refusal) as issuer,
        Server(lambda _: "ok") as app,
        pytest.raises(EndpointStopped, match="invalid_client"),
    ):
        await target_at(app, auth=oauth(issuer)).send(HELLO)
    assert not app.requests


async def test_a_hook_can_sign_the_finished_body():
    async def sign(request):
        request.headers["X-Digest"] = hashlib.sha256(request.content).hexdigest()

    with Server(lambda request: request.headers["x-digest"]) as app:
        reply = await target_at(app, auth=Auth(type="python", call=sign)).send(HELLO)
    assert reply.text == hashlib.sha256(app.requests[0].body).hexdigest()


def test_incomplete_settings_are_named(tmp_path):
    with pytest.raises(InputError, match="needs `password`"):
        Auth(type="basic", username="me")
    with Server(lambda _: "ok") as app, pytest.raises(InputError, match=r"absent\.pem"):
        target_at(app, tls=Tls(ca=tmp_path / "absent.pem"))


async def test_a_private_authority_and_a_client_certificate(tmp_path):
    authority, ca, cert = trustme.CA(), tmp_path / "ca.pem", tmp_path / "client.pem"
    authority.cert_pem.write_to_path(ca)
    authority.issue_cert("client.test").private_key_and_cert_chain_pem.write_to_path(cert)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH, cafile=ca)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    context.verify_mode = ssl.CERT_REQUIRED
    with Server(lambda _: "ok", tls=context) as app:
        with pytest.raises(EndpointStopped, match="not trusted"):
            await target_at(app).send(HELLO)
        with pytest.raises(CallError):
            await target_at(app, tls=Tls(ca=ca)).send(HELLO)
        assert (await target_at(app, tls=Tls(ca=ca, cert=cert)).send(HELLO)).text == "ok"


@pytest.mark.parametrize(
    ("no_proxy", "proxy", "answered"),
    [
        ("other.test", None, "proxy"),
        ("other.test, 127.0.0.1", None, "app"),
        ("127.0.0.0/8", None, "app"),
        ("*", None, "app"),
        ("other.test", "", "app"),
    ],
)
async def test_proxies_come_from_the_environment(monkeypatch, no_proxy, proxy, answered):
    with Server(lambda _: "proxy") as between, Server(lambda _: "app") as app:
        monkeypatch.setenv("http_proxy", between.url)
        monkeypatch.setenv("no_proxy", no_proxy)
        assert (await target_at(app, proxy=proxy).send(HELLO)).text == answered
