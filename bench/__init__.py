"""Benchmarks against baseline libraries: `./dev bench [NAME [ARGS]]`."""

import os
import sys

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
# None makes the import fail, and OpenVINO and NNCF then use their no-op telemetry stubs.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
