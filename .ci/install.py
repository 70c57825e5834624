"""Install SegBanana into the environment of the Python that runs this, with the torch that fits the machine."""

import argparse
import ast
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PIP = [sys.executable, "-m", "pip"]
UV_VARIABLES = {
    "cert": "SSL_CERT_FILE",
    "constraint": "UV_CONSTRAINT",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "index-url": "UV_INDEX_URL",
    "proxy": "ALL_PROXY",
    "trusted-host": "UV_INSECURE_HOST",
}
"""uv reads none of pip's settings, and a hospital's mirror, proxy and certificate are usually there."""
AS_PIP_DOES = {"UV_INDEX_STRATEGY": "unsafe-best-match", "UV_SYSTEM_CERTS": "1"}


def pip_settings() -> dict[str, str]:
    listing = subprocess.check_output([*PIP, "config", "list"], text=True)
    found = dict(line.split("=", 1) for line in listing.splitlines())
    return {
        key.removeprefix(section): ast.literal_eval(value)
        for section in ("global.", "install.", ":env:.")  # the later one wins
        for key, value in found.items()
        if key.startswith(section)
    }


def uv_environment(pip: dict[str, str]) -> dict[str, str]:
    """Variables that the user has set are left as they are."""
    variables = {variable: pip[name].strip() for name, variable in UV_VARIABLES.items() if pip.get(name)}
    for variable in variables.keys() & {"UV_CONSTRAINT", "UV_EXTRA_INDEX_URL", "UV_FIND_LINKS", "UV_INSECURE_HOST"}:
        variables[variable] = ("," if variable == "UV_FIND_LINKS" else " ").join(variables[variable].split())
    return AS_PIP_DOES | variables | dict(os.environ)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tests", action="store_true", help="add what the tests and the linters need")
    # MONAI Label does not install on Python 3.13 or later; there, the server's tests skip.
    extras = "[dev,cluster,server]" if sys.version_info < (3, 13) else "[dev,cluster]"
    project = "." + (extras if parser.parse_args().tests else "")

    if failed := subprocess.call([*PIP, "install", "--quiet", "uv>=0.13"]):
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
