"""A Hugging Face hub on the loopback interface, which sends large files on to a second origin as the real one does."""

import hashlib
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, quote, unquote, urlsplit

SIGNATURE = "disposition=inline%3B+name*%3DUTF-8%27%27x&Signature=a~b%2Bc__"  # must arrive unchanged
PAGE_SIZE = 3


def is_large(name):
    return name.endswith((".safetensors", ".gguf", ".bin"))


def git_id(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def answer(self, status, body=b"", headers=None, sent=None):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **(headers or {})}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body[:sent])

    def do_GET(self):
        hub, url = self.server.hub, urlsplit(self.path)
        hub.requests.append({"store": self.server is hub.store, "path": self.path, **self.headers})
        path = unquote(url.path)
        if self.server is hub.store:
            return self.send_file(path[1:]) if url.query == SIGNATURE else self.answer(403)
        if "/owner/repo/" not in path + "/":
            return self.answer(401, headers={"X-Error-Message": "Invalid username or password."})
        if "/tree/" in path:
            return self.send_page(url)
        if path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in hub.files]
            return self.answer(200, json.dumps({"id": "owner/repo", "sha": hub.commit, "siblings": siblings}).encode())
        if hub.token and self.headers["Authorization"] != f"Bearer {hub.token}":
            return self.answer(401, headers={"X-Error-Code": "GatedRepo"})
        name = path.split("/", 5)[5]
        entry = hub.entry(name)
        if not is_large(name):
            return self.answer(200, hub.files[name], {"X-Repo-Commit": hub.commit, "ETag": entry["oid"]})
        linked = {"X-Repo-Commit": hub.commit, "X-Linked-Etag": entry["lfs"]["oid"], "X-Linked-Size": entry["size"]}
        self.answer(302, headers={"Location": f"{address(hub.store, 'localhost')}/{quote(name)}?{SIGNATURE}", **linked})

    do_HEAD = do_GET

    def send_page(self, url):
        hub = self.server.hub
        first = int(parse_qs(url.query).get("cursor", ["+0"])[0].split("+")[1])
        entries = [{"type": "directory", "path": "onnx", "oid": "0" * 40, "size": 0}, *map(hub.entry, hub.files)]
        link = f'<{hub.url}{url.path}?recursive=true&cursor=%2B{first + PAGE_SIZE}>; rel="next"'
        headers = {"Link": link} if first + PAGE_SIZE < len(entries) else {}
        self.answer(200, json.dumps(entries[first : first + PAGE_SIZE]).encode(), headers)

    def send_file(self, name):
        hub = self.server.hub
        data = hub.tampered.get(name, hub.files[name])
        if self.headers["Range"] and hub.honours_range:
            first = int(self.headers["Range"].removeprefix("bytes=").rstrip("-"))
            return self.answer(206, data[first:], {"Content-Range": f"bytes {first}-{len(data) - 1}/{len(data)}"})
        cut, hub.cut_at = hub.cut_at, None
        self.answer(200, data, sent=cut)
        if cut:
            hub.may_hang_up.wait(30)


def address(server, host="127.0.0.1"):
    return f"http://{host}:{server.server_port}"


class MockHub:
    """Serves `files` as owner/repo."""

    def __init__(self):
        self.files, self.tampered, self.requests = {}, {}, []
        self.commit, self.token, self.honours_range = "a" * 40, None, True
        self.cut_at = None  # the next whole large file stops after this many bytes
        self.may_hang_up = threading.Event()
        self.front, self.store = (ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        self.url = address(self.front)
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def entry(self, name):
        data = self.files[name]
        entry = {"type": "file", "path": name, "size": len(data), "oid": git_id(data)}
        if is_large(name):
            entry["lfs"] = {"oid": hashlib.sha256(data).hexdigest(), "size": len(data), "pointerSize": 130}
        return entry

    def close(self):
        self.may_hang_up.set()
        for server in (self.front, self.store):
            server.shutdown()
            server.server_close()
