#!/usr/bin/env python3
"""Time `tokenize` beside tiktoken, `prepare` at two sizes, and BPE training beside Hugging Face's tokenizers.

Our times are those of whole processes, so each starts with an empty word cache. The peers' leave out loading.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from peer_tokenizers import tiktoken_gpt2, train_hugging_face_bpe
from program import PROGRAM, real_data


def seconds_of(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def run(*arguments: object) -> None:
    subprocess.run([PROGRAM, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def prepare(scratch: Path, *arguments: object) -> tuple[float, dict[str, int]]:
    """Returns the time, and the command's result with its peak memory."""
    with tempfile.TemporaryDirectory(dir=scratch) as out:
        start, peak = time.perf_counter(), 0
        command = [str(word) for word in (PROGRAM, "prepare", *arguments, "--out", out, "--json")]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            # The child's resource usage would include this process's own peak.
            while process.poll() is None:
                found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
                peak = int(found[1]) // 1024 if found else peak
                time.sleep(0.01)
            seconds = time.perf_counter() - start
            return seconds, json.loads(process.communicate()[0]) | {"peak_rss_mib": peak}


def tokenizing(text: bytes, vocabulary: Path, scratch: Path, rounds: int) -> None:
    (scratch / "all.txt").write_bytes(text)
    (scratch / "word.txt").write_text("word")
    peer, decoded = tiktoken_gpt2(vocabulary), text.decode()
    times = [
        (
            seconds_of(lambda: peer.encode_to_numpy(decoded, disallowed_special=())),
            seconds_of(lambda: run("tokenize", scratch / "all.txt", "--tokenizer", vocabulary)),
            seconds_of(lambda: run("tokenize", scratch / "word.txt", "--tokenizer", vocabulary)),
        )
        for _ in range(rounds)
    ]
    theirs, whole, start_up = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"Tokenizing {len(text) / 1e6:.1f} MB on one thread")
    for name, seconds in (
        ("tiktoken", theirs),
        ("ours, after start-up", whole - start_up),
        ("ours, all", whole),
    ):
        print(f"  {name:22}{len(text) / 1e6 / seconds:6.1f} MB/s  {theirs / seconds:5.1f} times")


def preparing(text: bytes, vocabulary: Path, scratch: Path, megabytes: int) -> None:
    copies = round(megabytes * 1e6 / len(text))
    with (scratch / "large.txt").open("wb") as file:
        file.writelines([text] * copies)
        os.fsync(file.fileno())
    seconds, result = prepare(scratch, scratch / "large.txt", "--tokenizer", vocabulary, "--threads", 2)
    size = copies * len(text) / 1e6
    print(f"Preparing {size:.0f} MB on two threads: {size / seconds:.0f} MB/s, {result['peak_rss_mib']} MiB")


def training(novels: Path, scratch: Path) -> None:
    texts = [path.read_text() for path in sorted(novels.iterdir())]
    start = time.perf_counter()
    peer = train_hugging_face_bpe(texts, 8192)
    theirs = time.perf_counter() - start
    their_tokens = sum(map(len, peer.encode_batch_fast(texts)))
    ours, result = prepare(scratch, novels, "--tokenizer", "bpe:8192", "--val-fraction", 0)
    print("Learning 8,192 tokens")
    print(f"  tokenizers            {theirs:6.2f} s  {their_tokens:,} tokens")
    print(f"  ours, with encoding   {ours:6.2f} s  {result['train_tokens'] - len(texts):,} tokens")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--megabytes", type=int, nargs="*", default=[200, 2000])
    options = parser.parse_args()
    novels, vocabulary = real_data("novels"), real_data("tokenizer")
    text = b"".join(path.read_bytes() for path in sorted(novels.iterdir()))
    with tempfile.TemporaryDirectory() as folder:
        tokenizing(text, vocabulary, Path(folder), options.rounds)
        training(novels, Path(folder))
        for megabytes in options.megabytes:
            preparing(text, vocabulary, Path(folder), megabytes)


if __name__ == "__main__":
    main()
