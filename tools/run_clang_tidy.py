"""Runs clang-tidy on the C++ files named on the command line.

As in the unity build, the files of a directory form one translation unit. They are concatenated
and not included, since some checks apply only to the main file.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from binaries import BUILD, ENVIRONMENT, ROOT

OUTPUT_DIRECTORY = ROOT / "build/lint"


def get_compiler_flags() -> list[str]:
    """Returns the toolchain's flags, and the include directories of every target."""
    target = subprocess.check_output([ENVIRONMENT / "bin/g++", "-dumpmachine"], text=True).strip()
    flags = ["-std=c++20", "-DNDEBUG", "-DHWY_COMPILE_ONLY_STATIC", "--no-default-config"]
    flags += [f"--gcc-toolchain={ENVIRONMENT}", f"--target={target}"]
    flags += [f"--sysroot={ENVIRONMENT}/{target}/sysroot", f"-isystem{ENVIRONMENT}/include"]
    for entry in json.loads((BUILD / "compile_commands.json").read_text()):
        arguments = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
        flags += [argument for argument in arguments if argument.startswith(("-I", "-isystem"))]
    return list(dict.fromkeys(flags))


def check_unit(paths: list[Path], flags: list[str]) -> bool:
    lines = [
        (f"{path}:{number}:", line)
        for path in paths
        for number, line in enumerate(path.read_text().splitlines(keepends=True), 1)
    ]
    unit = OUTPUT_DIRECTORY / "-".join(paths[0].parts)
    unit.write_text("".join(line for _, line in lines))
    command = ["clang-tidy", "--quiet", str(unit), "--", f"-iquote{paths[0].parent}", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if result.returncode != 0:
        pattern = rf"{re.escape(str(unit))}:(\d+):"
        print(re.sub(pattern, lambda match: lines[int(match[1]) - 1][0], result.stdout))
    return result.returncode == 0


def main() -> None:
    units: dict[Path, list[Path]] = defaultdict(list)
    for path in map(Path, sys.argv[1:]):
        is_highway_kernel = "#include <hwy/foreach_target.h>" in path.read_text()
        is_example = path.parts[0] == "examples"
        units[path if is_highway_kernel or is_example else path.parent].append(path)
    OUTPUT_DIRECTORY.mkdir(parents=True, exist_ok=True)
    flags = get_compiler_flags()
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        sys.exit(not all(list(pool.map(lambda paths: check_unit(paths, flags), units.values()))))


if __name__ == "__main__":
    main()
