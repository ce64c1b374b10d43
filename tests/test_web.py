import http.client

import pytest
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from fewshot_tf import UserError
from fewshot_tf.web.guards import limited
from fewshot_tf.web.listening import listen, running


@pytest.fixture(scope="module")
def port():
    async def count(request):
        return PlainTextResponse(str(len(await limited(request, 1).body())))

    listener = listen(0)
    with running(Starlette(routes=[Route("/", count, methods=["POST"])]), listener) as url:
        assert url.startswith("http://127.0.0.1:")
        yield listener.getsockname()[1]


def status(port, body=b"", **headers):
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("POST", "/", body, headers)
    with connection.getresponse() as response:
        return response.status


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:9"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "localhost:9", "Origin": "http://localhost:8"}, 403),
        ({"Host": "site.example:9", "Origin": "http://site.example:9"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "[oops"}, 403),
    ],
)
def test_only_its_own_pages_are_answered(port, headers, expected):
    assert status(port, **headers) == expected


def test_a_body_is_limited_whether_or_not_it_states_its_length(port):
    assert status(port, bytes(10**6)) == 200
    assert status(port, **{"Content-Length": "1000001"}) == 413
    assert status(port, iter([bytes(10**6), b"1"])) == 413


def test_a_port_that_cannot_be_had_is_named(port):
    for taken in (port, 70_000):
        with pytest.raises(UserError, match=f"port {taken}: .*another `port`"):
            listen(taken)
