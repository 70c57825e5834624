"""Maps the repository's top-level folders into one package. Everything else is in pyproject.toml."""

from setuptools import find_packages, setup

FOLDERS = {
    "segbanana.configs": "configs",
    "segbanana.monailabel_app": "monailabel_app",
    "segbanana.slicer_module": "slicer_module",
}

setup(
    package_dir={"segbanana": "lib/segbanana", **FOLDERS},
    packages=[*find_packages("lib"), *FOLDERS],
    include_package_data=False,
    package_data={
        "segbanana": ["py.typed"],
        "segbanana.configs": ["**/*"],
        "segbanana.report": ["templates/*"],
        # Only Slicer imports these files, so to the wheel they are data.
        "segbanana.slicer_module": ["SegBanana.json", "SegBanana/**/*"],
    },
    exclude_package_data={"": ["*.pyc"]},
)
