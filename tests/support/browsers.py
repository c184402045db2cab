"""Chromium, servers of plain files on the loopback interface, and a tab that has imported the browser's module."""

import base64
import contextlib
import os
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from support.program import ROOT

SITE = ROOT / "build" / "web" / "site"
ISOLATED = {"Cross-Origin-Opener-Policy": "same-origin", "Cross-Origin-Embedder-Policy": "require-corp"}
SHARED = {"Access-Control-Allow-Origin": "*", "Access-Control-Expose-Headers": "*"}
SOFTWARE_GPU = ["--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader", "--disable-gpu-watchdog"]
NEEDS_MODULE = pytest.mark.skipif(not os.environ.get("INGOT_WEB_TESTS"), reason="`make web-test` runs it")
PATIENCE = 1200
RUN = """({ %s }) => Promise.race([
    (async () => { %s })().then(
        (value) => ({ value }),
        (error) => ({ error: [error.code?.length ? error.code : error.name, error.message] })),
    new Promise((resolve) => setTimeout(resolve, %d, { error: ["timeout", "the script did not end"] })),
])"""


@contextlib.contextmanager
def chromium(profile=None, flags=()):
    """A browser; or with a folder for its profile, a context whose storage is on disk."""
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        launch = (
            partial(playwright.chromium.launch_persistent_context, profile) if profile else playwright.chromium.launch
        )
        yield launch(executable_path=program, args=list(flags))


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def end_headers(self):
        for name, value in self.server.headers.items():
            self.send_header(name, value)
        super().end_headers()

    def do_GET(self):
        server, path = self.server, Path(self.translate_path(self.path))
        if path.suffix not in (".gguf", ".safetensors") or not path.is_file():
            return super().do_GET()
        first = int((self.headers["Range"] or "0").removeprefix("bytes=").rstrip("-")) if server.honours_range else 0
        server.starts.append(first)
        self.send_response(206 if first else 200)
        self.send_header("Content-Length", path.stat().st_size - first)
        self.send_header("ETag", f'"{path.stat().st_mtime_ns}"')
        self.end_headers()
        with path.open("rb") as file, contextlib.suppress(ConnectionError):
            file.seek(first)
            if not server.cuts:
                return shutil.copyfileobj(file, self.wfile)
            self.wfile.write(file.read(server.cuts.pop(0)))
            server.may_hang_up.wait(60)


@contextlib.contextmanager
def file_server(folder, headers=SHARED):
    """For files of weights, `starts` has where each request began, and `cuts` says after how many bytes they stop."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        server.headers, server.starts, server.cuts, server.honours_range = headers, [], [], True
        server.url, server.may_hang_up = f"http://127.0.0.1:{server.server_port}", threading.Event()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.may_hang_up.set()
            server.shutdown()


def send(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_role("button", name="Send").click()


class Refusal(Exception):
    def __init__(self, code, message):
        super().__init__(f"{code}: {message}")


class Tab:
    """Its scripts see the module as `ingot`, and the model that was opened last as `model`."""

    def __init__(self, browser, url):
        self.page = browser.new_page()
        self.page.goto(f"{url}/ingot/")
        self.run("""globalThis.ingot = await import("/ingot/ingot.js");
                    document.body.innerHTML = '<input id="files" type="file" multiple>';""")

    def run(self, body, **values):
        outcome = self.page.evaluate(RUN % (", ".join(values), body, PATIENCE * 1000), values)
        if "error" in outcome:
            raise Refusal(*outcome["error"])
        return outcome["value"]

    def open(self, source, **options):
        """`source` is a name or a URL; or a file, or a folder whose files are all chosen. Returns the model's facts."""
        if isinstance(source, Path):
            files = [path for path in source.iterdir() if path.is_file()] if source.is_dir() else source
            self.page.set_input_files("#files", files)
        return self.run(
            """globalThis.model?.close();
            const progress = [], onProgress = (report) => progress.push(report);
            globalThis.model = await ingot.open(source ?? files.files, { ...options, onProgress });
            return { device: model.device, hardware: model.hardware, context: model.context, progress };""",
            source=None if isinstance(source, Path) else source,
            options=options,
        )

    def call(self, method, *inputs):
        return self.run(f"return model.{method}(...inputs);", inputs=list(inputs))

    def chat(self, text, **request):
        return self.call("chat.completions.create", {"messages": [{"role": "user", "content": text}], **request})

    def say(self, text, **request):
        return self.chat(text, **request)["choices"][0]["message"]["content"]

    def logits(self, tokens):
        text = self.run("return new Uint8Array((await model.logits(tokens))[0].buffer).toBase64();", tokens=tokens)
        return np.frombuffer(base64.b64decode(text), np.float32).reshape(len(tokens), -1)
