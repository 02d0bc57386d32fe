"""Makes a wheel and an archive from the build. Each bundles its shared libraries, except glibc."""

import itertools
import json
import os
import platform
import shutil
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from binaries import BUILD, DIST, ENVIRONMENT, ONNX_RUNTIME, ROOT, copy_stripped, find_libraries
from elftools.elf.elffile import ELFFile

PLATFORM = f"manylinux_2_28_{platform.machine()}"
MAX_WHEEL_SIZE = 60e6
# Converters, character properties and normalization forms. The others are locale and break data.
USED_ICU_SUFFIXES = (b".cnv", b".icu", b".nrm")


def run_command(*command: str | Path) -> None:
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)


def install_component(component: str, prefix: Path) -> None:
    run_command(
        "cmake", "--install", BUILD, "--component", component, "--prefix", prefix, "--strip"
    )


def weaken_unique_symbols(library: Path) -> None:
    """STB_GNU_UNIQUE symbols are process-wide, which would mix two C++ runtimes' state."""
    unique, weak, info_offset = 10, 2, 4
    content = bytearray(library.read_bytes())
    with library.open("rb") as file:
        table = ELFFile(file).get_section_by_name(".dynsym")
        start, size, step = table["sh_offset"], table["sh_size"], table["sh_entsize"]
    for info in range(start + info_offset, start + size, step):
        if content[info] >> 4 == unique:
            content[info] = weak << 4 | content[info] & 15
    library.write_bytes(content)


def clear_unused_icu_data(library: Path) -> None:
    """Zeroes the items without one of USED_ICU_SUFFIXES, which saves 10 MB after compression."""
    content = bytearray(library.read_bytes())
    format_offset = 12
    header = content.index(b"CmnD") - format_offset
    table = header + struct.unpack_from("=H", content, header)[0]
    [count] = struct.unpack_from("=I", content, table)
    entries = struct.iter_unpack("=II", content[table + 4 : table + 4 + 8 * count])
    for (name_offset, begin), (_, end) in itertools.pairwise(entries):
        name = bytes(content[table + name_offset : content.index(0, table + name_offset)])
        if not name.endswith(USED_ICU_SUFFIXES):
            content[table + begin : table + end] = bytes(end - begin)
    library.write_bytes(content)


def copy_licenses(libraries: list[Path], directory: Path) -> None:
    files = {str(library.resolve().relative_to(ENVIRONMENT.resolve())) for library in libraries}
    compiled_in_packages = {"cli11", "libboost-headers", "yaml"}
    for record in ENVIRONMENT.glob("conda-meta/*.json"):
        package = json.loads(record.read_text())
        if package["name"] in compiled_in_packages or files.intersection(package["files"]):
            target = directory / package["name"]
            target.mkdir(parents=True)
            (target / "VERSION").write_text(f"{package['version']}, under {package['license']}\n")
            for text in Path(package["extracted_package_dir"]).glob("info/licenses/**/*"):
                if text.is_file():
                    shutil.copy(text, target)
            # pypdfium2 installs the licences of PDFium and of the libraries inside it.
            for name in package["files"]:
                if "/BUILD_LICENSES/" in name:
                    shutil.copy(ENVIRONMENT / name, target)


def bundle_libraries(
    binaries: list[Path], directory: Path, license_directory: Path, *extra_rpaths: Path
) -> None:
    """Renames each library, so that the loader never substitutes it for another package's copy."""
    # A process must have only one stack unwinder, and every system provides libgcc_s.
    libraries = [path for path in find_libraries(binaries) if path.name != "libgcc_s.so.1"]
    names = {path.name: path.name.replace("lib", "libgnomon-", 1) for path in libraries}
    names[ONNX_RUNTIME.name] = ONNX_RUNTIME.name
    for library in libraries:
        copy = directory / names[library.name]
        copy_stripped(library, copy)
        weaken_unique_symbols(copy)
        if library.name.startswith("libicudata."):
            clear_unused_icu_data(copy)
        run_command("patchelf", "--set-soname", copy.name, copy)
    renames = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    for binary in [*binaries, *(directory / name for name in names.values())]:
        rpaths = (os.path.relpath(rpath, binary.parent) for rpath in (directory, *extra_rpaths))
        run_command("patchelf", *renames, binary)
        run_command(
            "patchelf", "--set-rpath", ":".join(f"$ORIGIN/{rpath}" for rpath in rpaths), binary
        )
    copy_licenses(libraries, license_directory)


def make_wheel(scratch: Path) -> Path:
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    pure_python_options = [
        "--no-deps",
        "--no-build-isolation",
        "-Cwheel.cmake=false",
        "-Cwheel.platlib=true",
    ]
    run_command(
        sys.executable, "-m", "pip", "wheel", *pure_python_options, "--wheel-dir", scratch, ROOT
    )
    [wheel] = scratch.glob("*.whl")
    tags = [f"--python-tag={python}", f"--abi-tag={python}", f"--platform-tag={PLATFORM}"]
    run_command("wheel", "tags", "--remove", *tags, wheel)
    [wheel] = scratch.glob("*.whl")
    run_command("wheel", "unpack", "--dest", scratch / "wheel", wheel)
    [root] = (scratch / "wheel").iterdir()
    [metadata] = root.glob("*.dist-info")
    install_component("wheel", root)
    binaries = [*root.glob("gnomon/*.so"), *root.glob("gnomon/bin/*")]
    bundle_libraries(binaries, root / "gnomon/lib", metadata / "licenses")
    run_command("wheel", "pack", "--dest-dir", DIST, root)
    return DIST / wheel.name


def make_archive(scratch: Path, version: str) -> Path:
    root = scratch / f"gnomon-{version}-linux-{platform.machine()}"
    install_component("native", root)
    binaries = [*root.glob("bin/*"), root / f"lib/libgnomon.so.{version}"]
    # CMake's RUNTIME_DEPENDENCY_SET installs the bundled libraries next to libgnomon.so.
    bundle_libraries(binaries, root / "lib/gnomon", root / "share/gnomon/licenses", root / "lib")
    return Path(shutil.make_archive(str(DIST / root.name), "gztar", scratch, root.name))


def main() -> None:
    DIST.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as scratch:
        wheel = make_wheel(Path(scratch))
        archive = make_archive(Path(scratch), version=wheel.name.split("-")[1])
    for artifact in (wheel, archive):
        print(f"{artifact}: {artifact.stat().st_size / 1e6:.1f} MB")
    if wheel.stat().st_size >= MAX_WHEEL_SIZE:
        raise SystemExit("the wheel exceeds the limit of 60 MB")


if __name__ == "__main__":
    main()
