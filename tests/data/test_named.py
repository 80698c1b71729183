"""Downloads, from a server on the loopback interface only."""

import hashlib
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from jaxrec.core.errors import UserError
from jaxrec.data import DataSettings, load_dataset


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXREC_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path


@pytest.fixture
def mirror(log):
    """Serves the log as /whole.csv, and half of it as /cut.csv."""
    body = log.to_csv().encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests += 1
            self.send_response(404 if self.path == "/missing.csv" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[: len(body) // 2] if self.path == "/cut.csv" else body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests = 0
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.checksum = f"sha256:{hashlib.sha256(body).hexdigest()}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_is_cached_and_shows_its_terms(mirror, cache, assert_is_the_log, capsys):
    settings = DataSettings(url=f"{mirror.url}/whole.csv", checksum=mirror.checksum)
    for _ in range(2):
        assert_is_the_log(load_dataset("ml-1m", settings))
    out, err = capsys.readouterr()
    assert mirror.requests == 1 and out == ""
    assert "Downloading ml-1m" in err and "research use" in err and "Harper" in err

    next(cache.rglob("*.csv")).write_text("damaged")
    assert_is_the_log(load_dataset("ml-1m", settings))


@pytest.mark.parametrize(
    ("name", "file", "message"),
    [
        ("amazon-books", "cut.csv", "cut short"),
        ("ml-100k", "whole.csv", "does not have the checksum md5:0e33"),
        ("kuairand-pure", "missing.csv", "404"),
    ],
)
def test_a_failed_download_leaves_nothing(name, file, message, mirror, cache):
    with pytest.raises(UserError, match=message):
        load_dataset(name, DataSettings(url=f"{mirror.url}/{file}"))
    assert not any(path.is_file() for path in cache.rglob("*"))


def test_no_network():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # ours, but not listening
        with pytest.raises(UserError, match="no connection"):
            load_dataset("ml-1m", DataSettings(url=f"http://127.0.0.1:{closed.getsockname()[1]}/ml-1m.zip"))
