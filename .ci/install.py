"""Install SegBanana into the environment of the Python that runs this, with the torch that fits the machine."""

import argparse
import os
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip"]
PACKAGES = runpy.run_path(str(ROOT / "slicer_module/SegBanana/SegBananaLib/Packages.py"))


def pip_settings() -> dict[str, str]:
    return PACKAGES["pipSettings"](subprocess.check_output([*PIP, "config", "list"], text=True))


def uv_environment(pip: dict[str, str]) -> dict[str, str]:
    return PACKAGES["uvEnvironment"](pip, os.environ)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", action="store_true", help="add what the tests and the linters need")
    # MONAI Label does not install on Python 3.13 or later; there, the server's tests skip.
    extras = "[dev,cluster,server]" if sys.version_info < (3, 13) else "[dev,cluster]"
    project = "." + (extras if parser.parse_args().tests else "")

    if failed := subprocess.call([*PIP, "install", "--quiet", PACKAGES["UV"]]):
        return failed
    pip = pip_settings()
    uv = [sys.executable, "-m", "uv", "pip", "install", "--python", sys.executable]
    offline = pip.get("no-index", "").lower() in ("1", "true", "yes", "on")

    def install(*arguments: str, index: bool = not offline) -> int:
        return subprocess.call([*uv, *arguments, *([] if index else ["--no-index"])], cwd=ROOT, env=uv_environment(pip))

    # torch comes first, and the last step keeps it. Left to that step, it would be the newest in the package index.
    if install("torch", f"--torch-backend={os.environ.get('UV_TORCH_BACKEND', 'auto')}"):
        print("Carrying on without PyTorch's own index. Looking for a wheel in pip's find-links.", flush=True)
        if install("torch", "--no-deps", index=False):
            print("There is none. Taking the package index's torch: on Linux, a CUDA build of several GB.", flush=True)
    # Python compiles only what is imported, which is far less. Where it may not keep that, every start would be slow.
    return install("--editable", project, *(["--compile-bytecode"] if sys.dont_write_bytecode else []))


if __name__ == "__main__":
    sys.exit(main())
