#!/usr/bin/env python3
"""Draw docs/memory.svg from `gptsmith plan`:  tools/memory_chart.py build/gptsmith > docs/memory.svg"""

import json
import subprocess
import sys

SIZES = ("gpt2", "gpt2-medium", "gpt2-large", "gpt2-xl")
MICRO_BATCH = 8
COLOURS = {
    "weights": "#1b4f72",
    "gradients and optimizer state": "#85a9c5",
    "activations, none recomputed": "#c0392b",
    "activations, selective": "#e67e22",
    "activations, full": "#f1c40f",
}
LEFT, TOP, BAR, LONGEST = 110, 50, 15, 520


def gibibytes(program: str, size: str) -> list[float]:
    flags = ["--size", size, "--micro-batch", str(MICRO_BATCH), "--device", "cpu", "--precision", "fp32"]
    plan = json.loads(subprocess.check_output([program, "plan", *flags, "--head-rows", "1024", "--json"]))
    activations = [plan["levels"][level]["activation_bytes"] for level in ("none", "selective", "full")]
    state = plan["gradient_bytes"] + plan["optimizer_bytes"]
    return [count / 2**30 for count in (plan["weights_bytes"], state, *activations)]


def bar(x: float, y: float, length: float, colour: str, label: str) -> str:
    shape = f'<rect x="{x}" y="{y}" width="{length:.1f}" height="{BAR - 2}" fill="{colour}"/>'
    return f'{shape}<text x="{x + length + 5:.1f}" y="{y + 11}">{label}</text>'


def main() -> None:
    rows = {size: gibibytes(sys.argv[1], size) for size in SIZES}
    scale = LONGEST / max(map(max, rows.values()))
    group = BAR * (len(COLOURS) + 1)
    print(f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 700 {TOP + group * len(rows)}"')
    print('  font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="white"/>')
    print(f'<text x="10" y="25" font-size="15">GiB in fp32, at {MICRO_BATCH} x 1024 tokens</text>')
    for index, (name, colour) in enumerate(COLOURS.items()):
        print(bar(470, TOP + index * BAR, BAR - 2, colour, name))
    for row, (size, values) in enumerate(rows.items()):
        top = TOP + row * group
        print(f'<text x="10" y="{top + 2 * BAR + 11}">{size}</text>')
        for index, (value, colour) in enumerate(zip(values, COLOURS.values(), strict=True)):
            print(bar(LEFT, top + index * BAR, value * scale, colour, f"{value:.1f}"))
    print("</svg>")


if __name__ == "__main__":
    main()
