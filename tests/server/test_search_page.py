"""The search page, in headless Chromium."""

import functools
import html
import http.server
import json
import threading

import pytest

import gnomon
from chromium import open_browser_tab
from pdf_files import build_pdf, draw_text
from server_support import run_server

MARKUP = "<img src=x onerror=\"document.title='executed'\"><script>alert(1)</script> &amp;"
# Delays each response until the test releases it, also after an abort.
DELAY_RESPONSES = """{
  const originalFetch = fetch;
  window.pendingRequests = [];
  window.fetch = async (url, options) => {
    const body = await (await originalFetch(url, {...options, signal: null})).json();
    await new Promise(release => pendingRequests.push({release, signal: options.signal}));
    return {ok: true, status: 200, json: async () => body};
  };
}"""


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with open_browser_tab(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.fixture(scope="module")
def collection_path(tmp_path_factory, letter_model):
    directory = tmp_path_factory.mktemp("notes")
    (directory / "birds.md").write_text("# Birds\n\n## Night\n\nOwls hoot.\n")
    (directory / "report.pdf").write_bytes(
        build_pdf(draw_text("Cover"), draw_text("Walrus census"))
    )
    collection = gnomon.Collection(
        path := tmp_path_factory.mktemp("page") / "c.db", str(letter_model)
    )
    collection.index(directory)
    collection.upsert(
        [MARKUP, "long"], [f"😀😀 é zebra {MARKUP}", "a     " * 80 + "giraffe" + " on" * 20]
    )
    return path


@pytest.fixture(scope="module")
def server(collection_path):
    with run_server("--collection", collection_path, "--writable") as server:
        yield server


def wait_for_status(tab, prefix):
    tab.wait_until(
        f"document.querySelector('#status').textContent.startsWith({json.dumps(prefix)})"
    )


def open_page(tab, server):
    tab.open_url(f"{server.url}/")
    wait_for_status(tab, "Type to search")


def search_for_word(tab, word):
    tab.type_text(word)
    tab.wait_until(f"document.querySelector('mark')?.textContent.toLowerCase() == '{word}'")


def test_results_show_highlights_and_locations(tab, server):
    open_page(tab, server)
    search_for_word(tab, "owls")
    [hit] = server.send_request("/search", {"query": "owls", "k": 1})[1]
    assert tab.get_texts(".source")[0].endswith("/birds.md")
    assert tab.get_texts(".heading")[0] == hit["heading"] != ""
    assert tab.get_texts(".location")[0] == f"lines {hit['line']}\N{EN DASH}5"
    search_for_word(tab, "walrus")
    assert tab.get_texts(".location")[0] == "page 2"
    search_for_word(tab, "giraffe")
    excerpt, passage = tab.get_texts("li:has(mark) .text")
    assert excerpt.startswith("… ")
    assert passage.endswith(excerpt[2:])
    requests = tab.get_events("Network.requestWillBeSent")
    assert {request["request"]["url"] for request in requests} == {
        f"{server.url}/{path}" for path in ("", "v1/models", "search")
    }
    assert tab.get_events("Log.entryAdded") + tab.get_events("Runtime.exceptionThrown") == []


def test_markup_stays_text_and_highlights_are_in_code_points(tab, server):
    open_page(tab, server)
    search_for_word(tab, "zebra")
    assert tab.get_texts(".source")[0] == MARKUP
    assert tab.get_texts(".text")[0] == f"😀😀 é zebra {MARKUP}"
    assert tab.get_texts("#hits img, #hits script") == []
    assert "TrustedHTML" in tab.evaluate_script(
        "try { document.body.innerHTML = '<b>' } catch (error) { error.message }"
    )


def test_superseded_request_is_aborted_and_its_response_is_discarded(tab, server):
    open_page(tab, server)
    tab.evaluate_script(DELAY_RESPONSES)
    for count, word in enumerate(["owls", "walrus"], 1):
        tab.type_text(word)
        tab.wait_until(f"pendingRequests.length == {count}")
    assert tab.evaluate_script("pendingRequests.map(r => r.signal.aborted)") == [True, False]
    for index in (1, 0):
        tab.evaluate_script(f"pendingRequests[{index}].release(); new Promise(r => setTimeout(r))")
        assert tab.get_texts("mark") == ["Walrus"]


def test_empty_and_error_states(tab, tmp_path):
    with run_server("--collection", tmp_path / "c.db", "--writable", "--max-body", 100) as server:
        open_page(tab, server)
        tab.type_text("owls")
        wait_for_status(tab, "No results for “owls”")
        tab.type_text("a" * 200)
        wait_for_status(tab, "The search failed: the request body exceeds")
    tab.type_text("cats")
    wait_for_status(tab, "The request to the server failed")


def test_page_asks_for_the_api_key(tab, collection_path):
    with run_server("--collection", collection_path, GNOMON_API_KEY="secret") as server:
        tab.open_url(f"{server.url}/")
        wait_for_status(tab, "Enter the server's API key")
        for key, expected_status in [("wrong", "The API key is invalid"), ("secret", "Type to")]:
            tab.type_text(key)
            tab.press_enter()
            wait_for_status(tab, expected_status)
        search_for_word(tab, "owls")


def test_cross_site_form_cannot_write(tab, server, tmp_path):
    # A text/plain form sends NAME=VALUE, which is valid JSON here.
    name, value = '{"documents": [{"id": "form", "text": "', '"}]}'
    (tmp_path / "index.html").write_text(
        f'<form method="post" enctype="text/plain" action="{server.url}/upsert">'
        f'<input name="{html.escape(name)}" value="{html.escape(value)}"></form>'
    )
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as other_site:
        threading.Thread(target=other_site.serve_forever, args=[0.01]).start()
        try:
            tab.open_url(f"http://127.0.0.1:{other_site.server_port}/")
        finally:
            other_site.shutdown()
    tab.evaluate_script("document.forms[0].submit()")
    tab.wait_until("document.body?.textContent.includes('does not match Host')")
    assert server.send_request("/documents/form")[0] == 404
    assert server.send_request("/upsert", f"{name}={value}\r\n".encode())[0] == 200
