"""Time and peak memory of each workload beside its peers, and how both grow.

    python benchmarks/speed.py FOLDER [--only A B C D files growth memory] [--runs 3]

FOLDER holds the real files. It needs the `bench` extra, and Rscript with mice, survey and mitools.
Each job has its own process. To time another version, put its `src` on PYTHONPATH.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import workloads
from tabulate import tabulate

HERE = Path(__file__).parent
PYTHON, R = [sys.executable, HERE / "workloads.py"], ["Rscript", HERE / "peers.R"]
BASE = {"rows": 20_000, "clusters": 200, "domains": 10, "imputations": 20}
ESTIMATION = [sys.executable, HERE / "estimation_workloads.py"]


def measure(*command):
    """The medians of the job's seconds, and of the peak resident GB of its processes."""
    return np.median([measure_once(command, run + 1) for run in range(arguments.runs)], axis=0)


def measure_once(command, seed):
    words, variables = list(map(str, command)), os.environ | {"SEED": str(seed)}
    with psutil.Popen(words, stdout=subprocess.PIPE, text=True, env=variables) as job:
        peak = 0
        while job.poll() is None:
            with suppress(psutil.NoSuchProcess):
                family = [job, *job.children(recursive=True)]
                peak = max(peak, sum(process.memory_info().rss for process in family))
            time.sleep(0.1)
        if job.returncode:
            sys.exit(f"Failed: {command}")
        return float(job.stdout.read().split()[-1]), peak / 1e9


def side_by_side(name, ours, peers):
    seconds, memory = measure(*PYTHON, *ours)
    for peer, command in peers.items():
        their_seconds, their_memory = measure(*command)
        yield name, peer, seconds, their_seconds, their_seconds / seconds, memory, their_memory


def workload(letter, folder, csv):
    if letter == "A":
        peer = [*R, "namcs", f"{folder}/namcs2008.csv.gz"]
        yield from side_by_side("A", ["namcs", folder], {"R mice + survey": peer})
    if letter == "B":
        workloads.numeric_columns().to_csv(csv, index=False)
        peers = {"MICEData": [*PYTHON, "numeric_statsmodels"], "R mice": [*R, "numeric", csv]}
        yield from side_by_side("B", ["numeric"], peers)
    if letter == "C":
        workloads.imputations(m=1)[0].to_csv(csv, index=False, float_format="%.5g")
        for job in ("means", "model"):
            peers = {name: [*PYTHON, f"given_{name}", job] for name in ("svy", "samplics")}
            yield from side_by_side(
                f"C, {job}", ["given", job], peers | {"R survey": [*R, job, csv]}
            )
    if letter == "D":
        yield from side_by_side(
            "D", ["given", "replicates"], {"svy": [*PYTHON, "given_svy", "replicates"]}
        )
    if job := {"C": "means", "D": "replicates"}.get(letter):
        yield from side_by_side(
            f"{letter}, set-up", ["reading", job], {"svy": [*PYTHON, "reading_svy", job]}
        )


def large_jobs(folder):
    for job in ("namcs2018", "nhanes", "nhanes_declared", "yrbs", "nhis"):
        yield job, *measure(*PYTHON, job, folder)
    for name in workloads.UNDECLARED:
        yield f"nhanes, {name} redrawn", *measure(*PYTHON, "nhanes_redraw", folder, name)
    for job, rows in (("rows_as_psus", 400_000), ("with_replicates", 300_000)):
        for size in (rows // 10, rows):
            yield f"{job}, {size:,} rows", *measure(*PYTHON, job, size)
    for job in ("replicate_model", "margins"):
        yield job, *measure(*ESTIMATION, job)


def growth():
    narrow, wide = (measure(*PYTHON, "mixed", 20_000, columns) for columns in (12, 48))
    yield "48 columns for 12", *(wide / narrow)
    seconds, memory = measure(*PYTHON, "whole", *BASE.values())
    for name, size in BASE.items():
        more_seconds, more_memory = measure(*PYTHON, "whole", *(BASE | {name: 10 * size}).values())
        yield f"{10 * size:,} {name}", more_seconds / seconds, more_memory / memory


def show(rows, headers):
    print(tabulate(rows, headers, "pipe", floatfmt=".2f"), end="\n\n", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--only", nargs="*", default=[*"ABCD", "files", "growth", "memory"])
    parser.add_argument("--runs", type=int, default=3)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        csv = Path(folder) / "data.csv"
        rows = [row for letter in arguments.only for row in workload(letter, arguments.folder, csv)]
    show(rows, ["Workload", "Peer", "svymi s", "Peer s", "Ratio", "svymi GB", "Peer GB"])
    if "files" in arguments.only:
        show(large_jobs(arguments.folder), ["Job", "Seconds", "GB"])
    if "growth" in arguments.only:
        show(growth(), ["Growth", "Time ×", "Memory ×"])
    if "memory" in arguments.only:
        show(
            [measure(*PYTHON, "whole", 1_000_000, 2000, 10, 100, 16)],
            ["1,000,000 × 20, m = 100: s", "GB"],
        )
