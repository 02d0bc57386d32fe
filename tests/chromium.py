"""Drives headless Chromium through the DevTools protocol, over pipes."""

import itertools
import json
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

CHROMIUM_OPTIONS = [
    "--headless",
    "--remote-debugging-pipe",
    # The sandbox is unavailable to root, and only the tests' own pages are loaded.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TIMEOUT_SECONDS = 60


class BrowserTab:
    def __init__(self, process):
        self.process = process
        self.message_ids = itertools.count()
        self.session = {}
        self.events = []
        target = self.send_command("Target.createTarget", url="about:blank")
        self.session = self.send_command("Target.attachToTarget", flatten=True, **target)
        for domain in ("Log", "Network", "Runtime"):
            self.send_command(f"{domain}.enable")

    def send_command(self, method, **params):
        message_id = next(self.message_ids)
        command = {"id": message_id, "method": method, "params": params, **self.session}
        self.process.stdin.write(json.dumps(command).encode() + b"\0")
        self.process.stdin.flush()
        while (message := self.read_message()).get("id") != message_id:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(message["error"])
        return message["result"]

    def read_message(self):
        data = bytearray()
        while (byte := self.process.stdout.read(1)) != b"\0":
            assert byte, "Chromium has exited"
            data += byte
        return json.loads(data)

    def get_events(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]

    def open_url(self, url):
        self.events.clear()
        self.send_command("Page.navigate", url=url)
        self.wait_until(f"location.href == {json.dumps(url)} && document.readyState == 'complete'")

    def evaluate_script(self, expression):
        result = self.send_command(
            "Runtime.evaluate", expression=expression, returnByValue=True, awaitPromise=True
        )
        assert "exceptionDetails" not in result, result
        return result["result"].get("value")

    def wait_until(self, expression):
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not self.evaluate_script(expression):
            assert time.monotonic() < deadline, self.evaluate_script("document.body.innerText")
            time.sleep(0.02)

    def get_texts(self, selector):
        elements = f"document.querySelectorAll({json.dumps(selector)})"
        return self.evaluate_script(f"Array.from({elements}, element => element.textContent)")

    def type_text(self, text):
        """Replaces the value of the focused input."""
        self.evaluate_script("document.activeElement.select()")
        self.send_command("Input.insertText", text=text)

    def press_enter(self):
        self.send_command("Input.dispatchKeyEvent", type="keyDown", key="Enter", text="\r")


@contextmanager
def open_browser_tab(profile_directory):
    executable = shutil.which("chromium")
    if executable is None:
        pytest.skip("chromium is not installed")
    # Chromium reads commands from descriptor 3, and writes to descriptor 4.
    command = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh", executable]
    command += [*CHROMIUM_OPTIONS, f"--user-data-dir={profile_directory}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield BrowserTab(process)
        finally:
            process.terminate()
