import io
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

import gnomon


def serialize_npy(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


@pytest.fixture(params=["path", "mapped", "stream", "memory", "unaligned"])
def read_array(request, tmp_path):
    def read_bytes(data):
        path = tmp_path / "a.npy"
        path.unlink(missing_ok=True)
        path.write_bytes(data)
        sources = {"stream": io.BytesIO(data), "memory": data}
        sources["unaligned"] = memoryview(b" " + data)[1:]
        return gnomon.read_npy(sources.get(request.param, path), mmap=request.param == "mapped")

    return read_bytes


@pytest.mark.parametrize("shape", [(0,), (3,), (0, 384), (5, 0), (1, 4), (301, 257)])
def test_reads_arrays_written_by_numpy(read_array, shape):
    values = np.random.default_rng(0).standard_normal(shape)
    for dtype in ("<f2", ">f2", "<f4", ">f4", "<f8", ">f8"):
        for order, version in (("C", (1, 0)), ("F", (2, 0)), ("C", (3, 0))):
            array = values.astype(dtype, order)
            actual = read_array(serialize_npy(array, version))
            np.testing.assert_array_equal(actual, array.astype(np.float32), strict=True)


def test_truncation_error_reports_actual_and_expected_size(read_array):
    data = serialize_npy(np.ones((2, 3), np.float32))
    for size in range(len(data)):
        with pytest.raises(ValueError, match=rf"has {size} bytes, but .* needs \d+"):
            read_array(data[:size])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (serialize_npy(np.ones(3, np.int32)), "<i4"),
        (serialize_npy(np.array([print])), r"\|O"),
        (serialize_npy(np.ones(3, [("a", "f4")])), "record"),
        (serialize_npy(np.ones((1, 2, 3))), "3 axes"),
        (serialize_npy(np.ones(())), "0 axes"),
        (
            serialize_npy(np.ones(3)).replace(b"(3,), }" + b" " * 15, b"(1000000000000000,), }"),
            "truncated",
        ),
        (serialize_npy(np.ones(3)).replace(b"(3,), ", b"(-3,),"), "corrupt shape"),
        (b"PK\x03\x04" + bytes(99), "npz"),
        (b"0.5,0.25\n", "not a .npy"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unsupported_files_are_rejected_with_the_reason(read_array, data, message):
    with pytest.raises(ValueError, match=message):
        read_array(data)


def test_reads_a_buffer_without_copying_and_reads_a_pipe():
    data = bytearray(serialize_npy(np.ones(3, np.float32)))
    assert np.shares_memory(gnomon.read_npy(data), np.frombuffer(data, np.uint8))
    read_fd, write_fd = os.pipe()
    os.write(write_fd, data)
    os.close(write_fd)
    assert gnomon.read_npy(f"/dev/fd/{read_fd}").tolist() == [1, 1, 1]
    os.close(read_fd)


@pytest.mark.parametrize(("row_count", "mmap"), [(25_000_000, True), (2**20 + 1, False)])
def test_maps_100_gb_and_reads_over_4_gib(tmp_path, row_count, mmap):
    shape = (row_count, 1024)
    np.lib.format.open_memmap(tmp_path / "a.npy", "w+", np.float32, shape)[-1, -1] = 7
    actual = gnomon.read_npy(tmp_path / "a.npy", mmap=mmap)
    assert (actual.shape, actual[0, 0], actual[-1, -1]) == (shape, 0, 7)


def test_writer_creates_the_file_only_on_commit(tmp_path):
    path = tmp_path / "a.npy"
    with pytest.raises(ValueError, match="3 columns"), gnomon.NpyWriter(path, 2) as writer:
        writer.append([[1, 2, 3]])
    with gnomon.NpyWriter(path, 2) as writer:
        writer.append([[1, 2], [3, 4]])
        writer.append([5, 6])
        assert not path.exists()
    assert np.load(path).tolist() == [[1, 2], [3, 4], [5, 6]]


@pytest.mark.parametrize("shape", [(0, 384), (1, 1), (7, 5), (4,), (600, 500)])
def test_numpy_reads_written_arrays(tmp_path, shape):
    values = np.random.default_rng(0).random(shape, np.float32)
    gnomon.write_npy(tmp_path / "a.npy", values)
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), values, strict=True)
    assert [path.name for path in tmp_path.iterdir()] == ["a.npy"]
    gnomon.write_npy(stream := io.BytesIO(), values)
    assert stream.getvalue() == (tmp_path / "a.npy").read_bytes()


def test_overwriting_preserves_the_symlink_and_permissions(tmp_path):
    (tmp_path / "real.npy").touch(0o600)
    (tmp_path / "link.npy").symlink_to("real.npy")
    gnomon.write_npy(tmp_path / "link.npy", [[1, 2]])
    assert np.load(tmp_path / "real.npy").tolist() == [[1, 2]]
    assert (tmp_path / "real.npy").stat().st_mode & 0o777 == 0o600


def test_error_names_the_missing_directory(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        gnomon.write_npy(tmp_path / "nowhere/a.npy", [[1]])


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_an_atomic_write_syncs_the_file_before_the_rename_and_the_directory_after(tmp_path):
    """Saved indexes and exports are written in the same way."""
    code = "import gnomon, sys; gnomon.write_npy(sys.argv[1], [[1]])"
    strace = ["strace", "--decode-fds=path", "--trace=fsync,/^rename", "--output", tmp_path / "log"]
    subprocess.run([*strace, sys.executable, "-B", "-c", code, tmp_path / "a.npy"], check=True)
    file_sync, rename, directory_sync, _ = (tmp_path / "log").read_text().splitlines()
    assert file_sync.startswith("fsync(")
    assert f"<{tmp_path}/" in file_sync
    assert f'"{tmp_path}/a.npy"' in rename
    assert directory_sync.startswith("fsync(")
    assert f"<{tmp_path}>" in directory_sync


def test_a_file_of_several_parallel_blocks(tmp_path):
    expected = np.arange(2501 * 1000, dtype=np.float32).reshape(2501, 1000)
    np.save(tmp_path / "a.npy", expected)
    np.testing.assert_array_equal(gnomon.read_npy(tmp_path / "a.npy"), expected)
