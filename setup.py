from setuptools import find_packages, setup

EXTRAS = {
    "plots": ["matplotlib>=3.8"],
    "baselines": ["scikit-learn>=1.6"],
    "parquet": ["pyarrow>=15"],
    "excel": ["openpyxl>=3.1"],
    "onnx": ["onnx>=1.17", "onnxruntime>=1.20"],
    "sentences": ["pysbd>=0.3.4"],
}
EVERY_FEATURE = [package for packages in EXTRAS.values() for package in packages]
REFERENCE = ["transformers>=5.17,<6"]  # for tests and benchmarks; the package never imports it
CHECKS = [
    "pytest",
    "pytest-xdist",
    "hypothesis",
    "seqeval",
    "sentence-transformers",
    "pandas",
    "playwright<1.65",  # Later ones send a command that Firefox ESR 153 does not know.
    "ruff",
    "mypy",
]

setup(
    name="minibert",
    version="0.3.0",
    description="BERT from scratch in PyTorch: easy to read, fast to fine-tune",
    python_requires=">=3.10",
    packages=find_packages(include=["minibert", "minibert.*"]),
    package_data={"minibert": ["py.typed", "data/*.csv", "study/assets/*", "evaluation/report/report.*"]},
    install_requires=[
        "torch>=2.11,<2.15",
        "numpy>=1.26",
        "safetensors>=0.5",
        "huggingface_hub>=1,<3",
        "filelock>=3.30",  # the first whose locks a forked child lets go of
        "tokenizers>=0.22,<1",  # 1.0 has another interface, and none of the offsets that `locate` needs
        "tqdm>=4.66",
    ],
    extras_require={
        **EXTRAS,
        "all": EVERY_FEATURE,
        "test": [*EVERY_FEATURE, *REFERENCE, *CHECKS],
        "benchmark": [*EXTRAS["plots"], *EXTRAS["onnx"], *REFERENCE, "openvino", "scipy"],
    },
    entry_points={"console_scripts": ["minibert = minibert.cli.main:main"]},
)
