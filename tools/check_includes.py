"""Checks that includes follow the layers of docs/architecture.md."""

import re
import sys
from pathlib import Path

# A library directory may include itself and those before it.
LIBRARY_LAYERS = ["gnomon", "core", "kernels", "formats", "hub", "tokenizer", "encoder"]
LIBRARY_LAYERS += ["embedder", "search", "keywords", "documents", "collection"]
ALLOWED_INCLUDES = {
    "include/gnomon": ["gnomon"],
    **{f"src/{name}": LIBRARY_LAYERS[: i + 1] for i, name in enumerate(LIBRARY_LAYERS)},
    "src": LIBRARY_LAYERS,
    "src/extractors": ["gnomon", "core", "formats", "documents", "extractors"],
    "apps/support": ["gnomon", "core", "formats", "support"],
    "apps/service": ["gnomon", "support", "service"],
    "apps/server": ["gnomon", "support", "service", "server"],
    "apps/mcp": ["gnomon", "support", "service", "mcp"],
    "apps/cli": ["gnomon", "support", "service", "server", "mcp", "cli"],
    # "" allows an include with no directory, which is relative to the including file.
    "python/bindings": ["gnomon", "support", ""],
}
# Includes that the layers allow, but that would couple two independent parts.
FORBIDDEN_INCLUDES = {
    "src/search/io/": ("search/cpu/", "search/cuda/"),
    "src/search/quantization/": ("search/cpu/", "search/cuda/"),
    "src/encoder/architectures/": ("encoder/cpu/", "encoder/cuda/", "kernels/"),
}


def find_violations(relative_path: Path, source: str) -> list[str]:
    layer = "/".join(relative_path.parent.parts[:2])
    if layer not in ALLOWED_INCLUDES:
        return [f"{relative_path}: directory {layer} is not a known layer"]
    violations = []
    for delimiter, header in re.findall(r'^\s*#\s*include (["<])([^">]+)', source, re.MULTILINE):
        directory = header.split("/")[0] if "/" in header else ""
        if delimiter == "<" and directory not in LIBRARY_LAYERS:
            continue
        is_forbidden = any(
            str(relative_path).startswith(prefix) and header.startswith(headers)
            for prefix, headers in FORBIDDEN_INCLUDES.items()
        )
        if is_forbidden or ".." in header or directory not in ALLOWED_INCLUDES[layer]:
            violations.append(f"{relative_path}: must not include {header}")
    return violations


def main(root: Path) -> None:
    violations = [
        violation
        for directory in ("include", "src", "apps", "python/bindings")
        for path in sorted((root / directory).rglob("*"))
        if path.suffix in (".h", ".cpp", ".cu", ".cuh")
        for violation in find_violations(path.relative_to(root), path.read_text())
    ]
    if violations:
        sys.exit("\n".join(violations))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
