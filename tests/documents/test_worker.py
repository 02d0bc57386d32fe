"""The selection of formats, and the limits and lifecycle of the extraction worker."""

import gzip
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import gnomon
from pdf_files import PdfWriter, build_pdf, build_slow_pdf, draw_lines, draw_text
from support import CLI_PATH, get_cli_error, get_cli_output, run_cli

SENTENCE = "The lighthouse keeper counts the ships."
PDF = build_pdf(draw_text(SENTENCE))
OLE_HEADER = bytes.fromhex("D0CF11E0A1B11AE1") + bytes(504)
SCALE = "GNOMON_EXTRACT_LIMIT_SCALE"


def write_file(path, content):
    path.write_bytes(content)
    return path


@pytest.fixture
def valid_pdf(tmp_path):
    return write_file(tmp_path / "valid.pdf", PDF)


@pytest.fixture
def slow_pdf(tmp_path):
    return write_file(tmp_path / "slow.pdf", build_slow_pdf())


def extract_text(path):
    return "\n".join(block.text for block in gnomon.extract(path))


def read_process_status(pid):
    """Returns the fields of /proc/PID/stat from the state on, or None if the process has ended."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].split()
    except OSError:
        return None
    return None if fields[0] == "Z" else fields


def list_workers(parent_pid):
    tasks = Path(f"/proc/{parent_pid}/task")
    pids = [pid for path in tasks.glob("*/children") for pid in path.read_text().split()]
    names = {int(pid): Path(f"/proc/{pid}/comm").read_text() for pid in pids}
    return [pid for pid, name in names.items() if name.startswith("gnomon-extract")]


def wait_until(predicate):
    deadline = time.monotonic() + 60
    while not (result := predicate()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


def start_slow_extraction(command):
    """Returns the host process and its worker's id, once the worker has used 0.1 s of CPU time."""
    host = subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
    [worker] = wait_until(lambda: list_workers(host.pid))
    wait_until(lambda: int(read_process_status(worker)[11]) >= 10)
    return host, worker


def run_script(script, *arguments):
    prelude = "import gnomon, os, signal, sys\n"
    command = [sys.executable, "-c", prelude + script, *arguments]
    return subprocess.check_output(command, text=True, timeout=120)


@pytest.mark.parametrize("name", ["a.PDF", "a.pdf.gz", "a.Pdf.GZ", "download", "1706.03762v7"])
def test_a_pdf_is_recognized(tmp_path, name):
    is_gzipped = name.lower().endswith(".gz")
    content = gzip.compress(PDF[:100]) + gzip.compress(PDF[100:]) if is_gzipped else PDF
    assert extract_text(write_file(tmp_path / name, content)) == SENTENCE


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.doc", OLE_HEADER, r"the \.doc format is not supported; convert the file to \.docx"),
        ("a.pages", b"PK\3\4" + bytes(30), r"the \.pages format is not supported"),
        ("a.docx", OLE_HEADER + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.html.gz", gzip.compress(bytes(1 << 20)) * 1000, ".*gzip expansion limit"),
        ("a.xlsx", OLE_HEADER, "unsupported format.*legacy"),
        ("a.pdf.gz", gzip.compress(PDF)[:-20], ".*gzip data is truncated"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, name, content, cause):
    with pytest.raises(ValueError, match=f"{name}: {cause}"):
        gnomon.extract(write_file(tmp_path / name, content))


def test_a_text_file_may_have_a_legacy_extension(tmp_path):
    assert extract_text(write_file(tmp_path / "readme.doc", SENTENCE.encode())) == SENTENCE


def test_a_directory_reports_only_real_failures(tmp_path, letter_model, valid_pdf, slow_pdf):
    write_file(tmp_path / "~$report.docx", b"\x03Ada" + bytes(158))
    write_file(tmp_path / "empty.pdf", b"")
    label = "RSA PRIVATE KEY"
    key = [f"-----BEGIN {label}-----", *["MIIE" + "aB3x" * 15] * 4, f"-----END {label}-----"]
    write_file(tmp_path / "key.pdf", build_pdf(draw_lines(key)))
    arguments = ["lighthouse", tmp_path, "-m", letter_model]
    result = run_cli("search", *arguments, **{SCALE: 0.05})
    assert b"valid.pdf" in result.stdout
    assert b"slow.pdf: timeout" in result.stderr
    assert b"key.pdf contains a private key" in result.stderr
    assert b"empty.pdf: the file is empty" in result.stderr
    assert b"report.docx" not in result.stderr


def test_limits_are_named_and_the_next_file_is_extracted(
    tmp_path, valid_pdf, slow_pdf, monkeypatch
):
    huge_pdf = write_file(tmp_path / "huge.pdf", bytes(11 << 20))
    for path, scale, cause in [
        (slow_pdf, 0.02, "timeout"),
        (huge_pdf, 0.01, "too large.*10 MiB"),
    ]:
        monkeypatch.setenv(SCALE, str(scale))
        with pytest.raises(ValueError, match=f"{path.name}: {cause}.*{SCALE}"):
            gnomon.extract(path)
        assert extract_text(valid_pdf) == SENTENCE


def test_the_memory_limit_is_named(tmp_path, valid_pdf):
    writer = PdfWriter()
    stream = writer.add_stream(bytes(1 << 20))
    large_pdf = write_file(tmp_path / "large.pdf", writer.finish([f"[{f'{stream} ' * 2000}]"]))
    # At any scale, the time limit could be reached first. The hard limit lowers only the memory.
    script = """
import resource
gnomon.extract(sys.argv[1])
[worker] = open("/proc/thread-self/children").read().split()
resource.prlimit(int(worker), resource.RLIMIT_AS, (360 << 20, 360 << 20))
try:
    gnomon.extract(sys.argv[2])
except ValueError as error:
    print(error, gnomon.extract(sys.argv[1])[0].text)
"""
    output = run_script(script, valid_pdf, large_pdf)
    assert re.search(f"large.pdf: out of memory.*360 MiB.*{SCALE}.*{SENTENCE}", output)


@pytest.mark.parametrize(("page_count", "stream_count"), [(1, 6000), (6000, 1)])
def test_padding_does_not_extend_the_time_limit(tmp_path, monkeypatch, page_count, stream_count):
    writer = PdfWriter()
    writer.add_object(b"(" + bytes(8 << 20) + b")")
    streams = f"[{' '.join([writer.add_stream(b'q Q ' * 6000)] * stream_count)}]"
    if page_count > 1:
        streams = writer.add_stream(b"q Q " * 250_000)
    path = write_file(tmp_path / "slow.pdf", writer.finish([streams] * page_count))
    monkeypatch.setenv(SCALE, "0.05")
    # The file's size alone would allow 1 s.
    with pytest.raises(ValueError, match=r"slow.pdf: timeout.* limit of 0\.[23] s"):
        gnomon.extract(path)


def test_progress_extends_the_time_limit(tmp_path, monkeypatch):
    """Each file needs several times the 0.15 s that are allowed without progress."""
    generator = random.Random(0)
    pages = [
        b"%" + generator.randbytes(100_000).hex().encode() + b"\n" + b"q Q " * 20_000
        for _ in range(100)
    ]
    path = write_file(tmp_path / "large.pdf", build_pdf(*pages, draw_text(SENTENCE)))
    monkeypatch.setenv(SCALE, "0.03")
    assert extract_text(path) == SENTENCE


def test_an_invalid_limit_scale_is_rejected(valid_pdf):
    assert f'{SCALE} = "2x"' in get_cli_error("extract", valid_pdf, **{SCALE: "2x"})


def test_workers_are_reused_and_replaced(valid_pdf):
    extract_text(valid_pdf)
    workers = list_workers(os.getpid())
    extract_text(valid_pdf)
    assert list_workers(os.getpid()) == workers
    for worker in workers:
        os.kill(worker, signal.SIGKILL)
    wait_until(lambda: all(os.listdir(f"/proc/{pid}/task") == [str(pid)] for pid in workers))
    wait_until(lambda: not any(map(read_process_status, workers)))
    assert extract_text(valid_pdf) == SENTENCE
    assert not set(list_workers(os.getpid())) & set(workers)


def test_threads_receive_their_own_text(tmp_path):
    texts = [f"Document {index}" for index in range(40)]
    paths = [write_file(tmp_path / f"{text}.pdf", build_pdf(draw_text(text))) for text in texts]
    with ThreadPoolExecutor(4) as executor:
        assert list(executor.map(extract_text, paths)) == texts


@pytest.mark.parametrize("handler", ["SIG_DFL", "SIG_IGN"])
def test_a_forked_child_has_its_own_workers(valid_pdf, slow_pdf, handler):
    script = f"""
signal.signal(signal.SIGCHLD, signal.{handler})
signal.signal(signal.SIGPIPE, signal.SIG_DFL)
expected = gnomon.extract(sys.argv[1])[0].text
os.fork()
os.environ["{SCALE}"] = "0.02"
try:
    gnomon.extract(sys.argv[2])
except ValueError as error:
    assert "timeout" in str(error)
    del os.environ["{SCALE}"]
    assert all(gnomon.extract(sys.argv[1])[0].text == expected for _ in range(20))
    os.write(1, b"done ")
"""
    assert run_script(script, valid_pdf, slow_pdf) == "done done "


def test_the_host_shares_no_parser_or_descriptor_and_reaps_its_worker(valid_pdf):
    script = """
os.set_inheritable(os.open(sys.argv[1], os.O_RDONLY), True)
gnomon.extract(sys.argv[1])
[worker] = open("/proc/thread-self/children").read().split()
maps = open("/proc/self/maps").read()
assert not any(name in maps for name in ("libpdfium", "libxml2", "libzip"))
assert sorted(os.listdir(f"/proc/{worker}/fd")) == ["0", "1", "2"]
print(worker)
"""
    assert not Path("/proc", run_script(script, valid_pdf).strip()).exists()


@pytest.mark.parametrize(
    ("signal_number", "cause"),
    [(signal.SIGSEGV, "slow.pdf: corrupt: the parser crashed"), (signal.SIGKILL, "was killed")],
)
def test_the_workers_death_is_reported(slow_pdf, signal_number, cause):
    host, worker = start_slow_extraction([CLI_PATH, "extract", slow_pdf])
    os.kill(worker, signal_number)
    assert cause in host.communicate()[1]
    assert host.returncode == 1


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_the_worker_ends_with_its_host(slow_pdf, signal_number, monkeypatch):
    monkeypatch.setenv(SCALE, "100")
    script = "import gnomon, sys; gnomon.extract(sys.argv[1])"
    host, worker = start_slow_extraction([sys.executable, "-c", script, slow_pdf])
    os.killpg(host.pid, signal_number)
    errors = host.communicate()[1]
    assert errors.endswith("KeyboardInterrupt\n") == (signal_number == signal.SIGINT)
    wait_until(lambda: read_process_status(worker) is None)


def test_a_missing_worker_keeps_stored_documents(tmp_path, letter_model):
    (tmp_path / "files").mkdir()
    path = write_file(tmp_path / "files/a.pdf", PDF)
    arguments = ["index", path.parent, "-o", tmp_path / "c.db", "-m", letter_model]
    get_cli_output(*arguments)
    path.write_bytes(PDF + b"\n")
    result = subprocess.run([shutil.copy(CLI_PATH, tmp_path), *arguments], capture_output=True)
    assert f"cannot start {tmp_path}/gnomon-extractor".encode() in result.stderr
    assert len(gnomon.Collection(tmp_path / "c.db")) == 1
