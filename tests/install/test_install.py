"""Tests each installation method outside the checkout. `./dev test-install` runs these."""

import os
import platform
import re
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest

from pdf_files import build_pdf, draw_text
from support import EXPORTED_MINILM, MINILM, ROOT

BUILD_ENVIRONMENT = ROOT / ".deps/build"
SMOKE_TEST = f"""
import gnomon
for engine, model in [("native", "{MINILM}"), ("onnx", "{EXPORTED_MINILM}")]:
    embedder = gnomon.Embedder(model, engine=engine, precision="f32")
    index = gnomon.Index(embedder.embed(["Cats purr.", "Dogs bark."]))
    assert index.search(embedder.embed_query("a noisy puppy"), k=1).ids.tolist() == [1]
try:
    index.search([1, 2])
except ValueError:
    print("done")
"""
EXTRACT_SCRIPT = "import gnomon, sys; print(gnomon.extract(sys.argv[1])[0].text)"
EXTRACT_PROGRAM = """
#include <gnomon/documents.h>
#include <cstdio>
int main(int, char** arguments) { std::puts(gnomon::extract(arguments[1])[0].text.c_str()); }
"""
CONSUMER_PROJECT = """
cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)
find_package(gnomon REQUIRED)
add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE gnomon::gnomon)
"""
INSTALL_RULES = {
    "program_only": "install(TARGETS consumer)",
    "runtime_dependencies": """
set_target_properties(consumer PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
install(TARGETS consumer RUNTIME_DEPENDENCIES PRE_INCLUDE_REGEXES gnomon PRE_EXCLUDE_REGEXES .)
""",
    "imported_runtime_artifacts": """
set_target_properties(consumer PROPERTIES INSTALL_RPATH $ORIGIN/../lib64)
install(TARGETS consumer)
install(IMPORTED_RUNTIME_ARTIFACTS gnomon::gnomon LIBRARY DESTINATION lib64)
""",
}


def run(*command, tools=None):
    """Runs without the checkout or conda in the environment, except for the prefix `tools`."""
    hidden_prefixes = ("PYTHON", "CONDA", "LD_")
    environment = {k: v for k, v in os.environ.items() if not k.startswith(hidden_prefixes)}
    if tools:
        environment["PATH"] = f"{tools}/bin:{environment['PATH']}"
        environment["CMAKE_PREFIX_PATH"] = str(tools)
    result = subprocess.run(
        list(map(str, command)), env=environment, cwd="/", capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def find_newest_artifact(pattern):
    return max(ROOT.glob(f"dist/{pattern}"), key=os.path.getmtime)


def write_docx(path, text):
    schemas = "http://schemas.openxmlformats.org"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(
            "_rels/.rels",
            f'<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship Id="a"'
            f' Type="{schemas}/officeDocument/2006/relationships/officeDocument"'
            ' Target="word/document.xml"/></Relationships>',
        )
        archive.writestr(
            "word/document.xml",
            f'<document xmlns="{schemas}/wordprocessingml/2006/main">'
            f"<body><p><r><t>{text}</t></r></p></body></document>",
        )


def check_extraction(directory, *command):
    """`command` prints the text of the file that is its last argument."""
    (directory / "cat.pdf").write_bytes(build_pdf(draw_text("Cats purr.")))
    write_docx(directory / "dog.docx", "Dogs bark.")
    assert run(*command, directory / "cat.pdf") == "Cats purr.\n"
    assert run(*command, directory / "dog.docx") == "Dogs bark.\n"


def check_command(command, directory):
    check_extraction(directory, command, "extract")
    (directory / "notes").mkdir()
    (directory / "notes/cat.txt").write_text("Cats purr.")
    (directory / "notes/dog.txt").write_text("Dogs bark.")
    # An empty cache makes it download, with its own curl and the system's certificates.
    empty_cache = f"HF_HUB_CACHE={directory}/hub"
    index_arguments = [directory / "notes", "-o", directory / "notes.db", "-m", MINILM]
    run("env", empty_cache, command, "index", *index_arguments)
    assert "dog.txt:1" in run(command, "search", "a noisy puppy", directory / "notes.db", "-k", 1)


def install_project(source, directory, *options, tools=None):
    """Builds and installs the CMake project `source`, and returns the directory of its programs."""
    cmake, build = BUILD_ENVIRONMENT / "bin/cmake", directory / "build"
    run(cmake, "-S", source, "-B", build, *options, tools=tools)
    run(cmake, "--build", build, "--parallel", os.cpu_count(), tools=tools)
    run(cmake, "--install", build, "--prefix", directory / "prefix", tools=tools)
    return (directory / "prefix").rename(directory / "moved-prefix") / "bin"


def check_examples(examples, directory, *options, tools=None):
    source = shutil.copytree(examples, directory / "example")
    (source / "extract.cpp").write_text(EXTRACT_PROGRAM)
    with (source / "CMakeLists.txt").open("a") as file:
        print("add_executable(extract extract.cpp)", file=file)
        print("target_link_libraries(extract PRIVATE gnomon::gnomon)", file=file)
        print("install(TARGETS extract)", file=file)
    programs = install_project(source, directory, *options, tools=tools)
    check_extraction(directory, directory / "build/extract")
    shutil.rmtree(directory / "build")
    check_extraction(directory, programs / "extract")
    (directory / "pets").mkdir()
    (directory / "pets/dog.txt").write_text("Dogs bark.")
    arguments = [MINILM, directory / "pets.db", directory / "pets", "a noisy puppy"]
    assert "dog.txt:1" in run(programs / "collection", *arguments).splitlines()[0]
    texts = ["a noisy puppy", "Cats purr.", "Dogs bark."]
    assert run(programs / "nearest", MINILM, *texts) == "Dogs bark.\n"
    # Exit status 1 shows that gnomon::Error is caught across the shared library boundary.
    result = subprocess.run([programs / "nearest", source, *texts], capture_output=True)
    assert result.returncode == 1
    return programs


def assert_self_contained(directory, *binaries):
    for library in re.findall(r"=> (\S+)", run("ldd", *binaries)):
        is_system = re.fullmatch(r"lib(c|dl|gcc_s|m|pthread|resolv|rt)\.so\.\d", Path(library).name)
        assert is_system or Path(library).resolve().is_relative_to(directory), library


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    directory = tmp_path_factory.mktemp("venv")
    run("python3", "-m", "venv", directory)
    run(directory / "bin/pip", "install", find_newest_artifact("*.whl"))
    return directory


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    directory = tmp_path_factory.mktemp("archive")
    run("tar", "xf", find_newest_artifact(f"*-linux-{platform.machine()}.tar.gz"), "-C", directory)
    return next(directory.iterdir())


def test_the_wheel_needs_only_numpy(venv, tmp_path):
    installed = run(venv / "bin/pip", "freeze")
    assert re.findall(r"^\w+", installed, re.MULTILINE) == ["gnomon", "numpy"]
    [package] = venv.glob("lib/*/site-packages/gnomon")
    assert_self_contained(venv, *package.glob("**/*.so*"), *package.glob("bin/*"))
    check_extraction(tmp_path, venv / "bin/python", "-c", EXTRACT_SCRIPT)
    assert run(venv / "bin/python", "-c", SMOKE_TEST) == "done\n"
    check_command(venv / "bin/gnomon", tmp_path)


@pytest.fixture(scope="module")
def venv_with_torch(tmp_path_factory):
    directory = tmp_path_factory.mktemp("other_libraries")
    run("python3", "-m", "venv", directory)
    run(
        directory / "bin/pip",
        "install",
        "--no-compile",
        find_newest_artifact("*.whl"),
        "onnxruntime",
        "torch",
    )
    yield directory
    shutil.rmtree(directory)


@pytest.mark.parametrize("order", ["gnomon, torch, onnxruntime", "torch, onnxruntime, gnomon"])
def test_the_wheel_coexists_with_torch_and_onnxruntime(venv_with_torch, order):
    other_libraries = """
from onnxruntime.datasets import get_example
session = onnxruntime.InferenceSession(get_example("mul_1.onnx"))
assert session.run(None, {"X": torch.ones(3, 2).numpy()})[0].sum() == 21
assert (torch.ones(300, 300) @ torch.ones(300, 300) == 300).all()
"""
    script = f"import {order}\n{other_libraries}{SMOKE_TEST}{other_libraries}"
    assert run(venv_with_torch / "bin/python", "-c", script) == "done\n"


def test_the_archive_runs_anywhere(archive, tmp_path):
    assert_self_contained(archive, *archive.glob("bin/*"), *archive.glob("lib/**/*.so*"))
    for name in ("pypdfium2/pdfium.txt", "libzip/VERSION", "yaml/VERSION"):
        assert (archive / "share/gnomon/licenses" / name).is_file()
    check_command(archive / "bin/gnomon", tmp_path)


def test_the_examples_of_the_archive_install_with_their_runtime(archive, tmp_path):
    examples = archive / "share/gnomon/examples"
    programs = check_examples(examples, tmp_path, f"-DCMAKE_PREFIX_PATH={archive}")
    libraries = re.findall(r"libgnomon\S* => (\S+)", run("ldd", *programs.iterdir()))
    assert any("libgnomon-curl" in library for library in libraries)
    assert all(Path(library).resolve().is_relative_to(programs.parent) for library in libraries)


@pytest.mark.parametrize("install_rules", INSTALL_RULES.values(), ids=INSTALL_RULES)
def test_an_installed_program_finds_the_libraries_and_the_worker(archive, tmp_path, install_rules):
    (tmp_path / "main.cpp").write_text(EXTRACT_PROGRAM)
    (tmp_path / "CMakeLists.txt").write_text(CONSUMER_PROJECT + install_rules)
    programs = install_project(tmp_path, tmp_path, f"-DCMAKE_PREFIX_PATH={archive}")
    check_extraction(tmp_path, programs / "consumer")


def test_only_the_public_api_is_exported(archive):
    symbols = run("nm", "--dynamic", "--defined-only", "--demangle", archive / "lib/libgnomon.so")
    declared = "".join(path.read_text() for path in archive.glob("include/gnomon/*.h"))
    assert "gnomon::Index::search" in symbols
    for line in symbols.splitlines():
        name = re.match(r"\w+ \w (?:[\w ]+ for )?gnomon::([\w:~]+)", line)
        assert name, line
        assert all(re.search(rf"\b{part}\b", declared) for part in re.findall(r"\w+", name[1])), (
            line
        )


def test_the_readme_example_builds(archive, tmp_path):
    [code] = re.findall(r"```cpp\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    assert "assert" in code
    include, body = code.split("\n", 1)
    (tmp_path / "main.cpp").write_text(f"#include <cassert>\n{include}\nint main() {{{body}}}")
    flags = [f"-I{archive}/include", f"-L{archive}/lib", f"-Wl,-rpath,{archive}/lib", "-lgnomon"]
    run("g++", "-std=c++20", tmp_path / "main.cpp", *flags, "-o", tmp_path / "main")
    run(tmp_path / "main")


# Both source builds disable CUDA, which tests that configuration. They also omit optimization and
# debug information, which take most of the build time.


@pytest.fixture(scope="module")
def rattler_environment(tmp_path_factory):
    """The build environment, as `./dev` creates it with only python3 and coreutils on PATH."""
    directory = tmp_path_factory.mktemp("without-conda")
    run("git", "clone", ROOT, directory / "checkout")
    (directory / "bin").mkdir()
    python = run("python3", "-c", "import sys; print(sys.executable)").strip()
    for program in ("bash", "cmp", "cp", "dirname", "rm"):
        (directory / "bin" / program).symlink_to(shutil.which(program))
    (directory / "bin/python3").symlink_to(python)
    run("env", f"PATH={directory}/bin", directory / "checkout/dev", "setup")
    assert (directory / "checkout/.deps/rattler").is_dir()
    yield directory / "checkout/.deps/build"
    shutil.rmtree(directory)


def test_pip_builds_from_git(tmp_path, rattler_environment):
    run(rattler_environment / "bin/python", "-m", "venv", tmp_path / "venv")
    options = [
        "-Ccmake.define.GNOMON_CUDA=OFF",
        "-Ccmake.define.GNOMON_NATIVE=ON",
        "-Ccmake.define.CMAKE_CXX_FLAGS_RELEASE=-DNDEBUG",
        f"git+{ROOT.as_uri()}",
    ]
    run(tmp_path / "venv/bin/pip", "install", *options, tools=rattler_environment)
    assert run(tmp_path / "venv/bin/python", "-c", SMOKE_TEST) == "done\n"
    check_extraction(tmp_path, tmp_path / "venv/bin/python", "-c", EXTRACT_SCRIPT)
    check_command(tmp_path / "venv/bin/gnomon", tmp_path)


def test_cmake_fetches_from_git(tmp_path):
    commit = run("git", "-C", ROOT, "rev-parse", "HEAD").strip()
    source = [f"-DGNOMON_GIT_URL={ROOT.as_uri()}", f"-DGNOMON_GIT_TAG={commit}"]
    options = ["-GNinja", "-DCMAKE_BUILD_TYPE=Debug", "-DGNOMON_CUDA=OFF"]
    options += ["-DCMAKE_CXX_FLAGS_DEBUG=", "-DGNOMON_NATIVE=ON"]
    check_examples(ROOT / "examples", tmp_path, *source, *options, tools=BUILD_ENVIRONMENT)
