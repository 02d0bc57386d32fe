"""Creates a conda-forge environment with py-rattler, for machines without a conda tool."""

import asyncio
import os
import sys
from pathlib import Path

import rattler
import yaml


async def create_environment(prefix: Path, definition_path: Path) -> None:
    definition = yaml.safe_load(definition_path.read_text())
    channels = [channel for channel in definition["channels"] if channel != "nodefaults"]
    platform = rattler.Platform(os.environ.get("CONDA_SUBDIR", str(rattler.Platform.current())))
    records = await rattler.solve(
        channels,
        definition["dependencies"],
        platforms=[platform, "noarch"],
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(records, prefix, platform=platform, show_progress=False)


if __name__ == "__main__":
    asyncio.run(create_environment(Path(sys.argv[1]), Path(sys.argv[2])))
    # rattler's worker threads can abort the process if they outlive interpreter finalization.
    os._exit(0)
