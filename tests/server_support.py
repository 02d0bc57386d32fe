"""A `gnomon serve` process on loopback, and a JSON client for it."""

import http.client
import json
import os
import subprocess
from contextlib import closing, contextmanager

import openai

from support import CLI_PATH


class ServerClient:
    def __init__(self, process):
        self.process = process
        first_line = process.stderr.readline()
        assert "listening on" in first_line, first_line
        self.url = first_line.split()[-1]

    def send_request(self, path, body=None, method=None, **headers):
        """Returns the status and the body, which is parsed if it is JSON."""
        address = self.url.removeprefix("http://")
        with closing(http.client.HTTPConnection(address, timeout=60)) as connection:
            data = body if body is None or isinstance(body, bytes) else json.dumps(body)
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
            response = connection.getresponse()
            text = response.read().decode()
        is_json = response.headers["Content-Type"] == "application/json"
        return response.status, json.loads(text) if is_json else text

    def create_openai_client(self, key="none"):
        http_client = openai.DefaultHttpxClient(trust_env=False)
        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, http_client=http_client)


@contextmanager
def run_server(*arguments, **variables):
    command = [CLI_PATH, "serve", "--port", "0", "--device", "cpu", *map(str, arguments)]
    environment = {**os.environ, **variables}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield ServerClient(process)
        finally:
            process.kill()
