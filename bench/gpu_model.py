#!/usr/bin/env python3
"""Model a training step of GPT-2 (124M) on 1, 8 and 64 H100s. gpu_model.cpp has the method."""

import subprocess

from program import PROGRAM


def main() -> None:
    subprocess.run(["cmake", "--build", PROGRAM.parent, "--target", "gpu_model"], check=True)
    subprocess.run([PROGRAM.parent / "bench/gpu_model"], check=True)


if __name__ == "__main__":
    main()
