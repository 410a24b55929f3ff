"""Times `hcn_jax.sparsity` on objective (4), on one core, beside a baseline script.

    python benchmarks/sparsity.py --data=DATA --baseline="ADELIE_PYTHON adelie_groups.py" --workdir=DIR
    python benchmarks/sparsity.py --rows=10000,100000,1000000

DATA holds awa/ and cub/, with the files that `awa` and `cub` below read. The baseline is given an .npz file of X, Y,
groups and lam, and prints its seconds and objective as JSON. It is slow, so its answers stay in DIR; delete them to
time it again. `--rows` measures time and peak memory on generated data instead.
"""

import itertools
import json
import multiprocessing
import os
import resource
import shlex
import subprocess
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from hcn_jax import sparsity
from hcn_jax.files import read_json, write_json

DATA = flags.DEFINE_string("data", None, "The folder that holds awa/ and cub/.")
BASELINE = flags.DEFINE_string("baseline", None, "The command that solves a problem file with the other library.")
WORKDIR = flags.DEFINE_string("workdir", "sparsity_benchmark", "Where problem files and the baseline's answers go.")
DATASETS = flags.DEFINE_list("datasets", "awa,cub", "Which datasets to time.")
CASES = flags.DEFINE_list("cases", "0.1,0.01,path", "Fractions of lambda_max; `path` is 20 of them, from 1 to 0.01.")
INTERCEPT = flags.DEFINE_bool("intercept", False, "Fit intercepts, which the baseline cannot.")
TOLS = flags.DEFINE_list("tols", "1e-6", "The relative duality gaps at which to stop.")
CORES = flags.DEFINE_integer("cores", 1, "How many cores to run on.")
ROWS = flags.DEFINE_list("rows", [], "Row counts of generated problems with 512 features and 312 attributes.")


def awa(folder):
    """60% of the images of the 40 seen classes, as in the paper."""
    official, archive = folder / "Animals_with_Attributes", np.load(folder / "features_pca185.npz")
    classes, predicates = (np.loadtxt(official / name, str)[:, 1] for name in ("classes.txt", "predicates.txt"))
    labels = archive["class_index"]
    seen = np.flatnonzero(np.isin(classes[labels], np.loadtxt(official / "trainclasses.txt", str)))
    rows = np.sort(np.random.default_rng(0).permutation(seen)[: int(0.6 * len(seen))])
    groups = sparsity.group_index(read_json(folder / "attribute_groups_9.model-labelled.json")["groups"], predicates)
    Y = np.loadtxt(official / "predicate-matrix-binary.txt", np.uint8)[labels[rows]]
    return archive["features"][rows].astype(np.float32), Y, groups


def cub(folder):
    """The images of 100 random species."""
    archive, labels = np.load(folder / "resnet_logits_pca128.npz"), np.load(folder / "image_attributes_lossy.npz")
    rows = np.isin(archive["class_id"], np.random.default_rng(0).permutation(200)[:100] + 1)
    return archive["features"][rows].astype(np.float32), labels["labels"][rows], labels["attribute_group"]


def in_fresh_process(function, *args):
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def time_solver(X, Y, groups, lams, intercept, tol):
    """The seconds of the first call, which compiles, the median of three more, and the path."""
    runs = [timed(sparsity.solve_path, X, Y, groups, lams, intercept, tol=tol) for _ in range(4)]
    return runs[0][0], np.median([seconds for seconds, _ in runs[1:]]), runs[-1][1]


def run_baseline(name, **problem):
    answer = Path(WORKDIR.value, f"{name}.json")
    if not answer.exists():
        answer.parent.mkdir(parents=True, exist_ok=True)
        np.savez(answer.with_suffix(".npz"), **problem)
        command = [*shlex.split(BASELINE.value), answer.with_suffix(".npz")]
        write_json(answer, json.loads(subprocess.check_output(command)))
    return read_json(answer)


def compare(dataset, case, tol):
    X, Y, groups = {"awa": awa, "cub": cub}[dataset](Path(DATA.value, dataset))
    fractions = np.geomspace(1, 0.01, 20) if case == "path" else np.array([float(case)])
    lams = fractions * sparsity.lambda_max(X, Y, groups, INTERCEPT.value)
    cold, warm, path = in_fresh_process(time_solver, X, Y, groups, lams, INTERCEPT.value, tol)
    line = f"{dataset} {X.shape} {case}, tol {tol}: {warm:.3f} s, {cold:.2f} s with compiling"
    line += f", {sum(fit.iterations for fit in path)} passes, converged {all(fit.converged for fit in path)}"
    if BASELINE.value and not INTERCEPT.value:
        other = run_baseline(f"{dataset}_{case}", X=X, Y=Y, groups=groups, lam=lams)
        excess = path[-1].objective / other["objective"] - 1
        line += f"; baseline {other['seconds']:.2f} s: {other['seconds'] / warm:.1f}x, {other['seconds'] / cold:.1f}x"
        line += f" with compiling; our objective is {excess:+.1e} from its, relatively"
    return line


def scale(rows, features=512, attributes=312):
    """One solve near half of lambda_max, compiling included, and the process's peak memory, the data included."""
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((rows, features), np.float32), np.empty((rows, attributes), np.float32)
    truth = rng.standard_normal((32, attributes), np.float32) / 5
    for x, y in zip(np.array_split(X, 100), np.array_split(Y, 100)):
        y[:] = x[:, :32] @ truth + rng.logistic(size=y.shape) > 0
    groups = np.arange(attributes) % 28
    lam = 0.5 * sparsity.lambda_max(X[:10_000], Y[:10_000], groups) * rows / min(rows, 10_000)
    seconds, fit = timed(sparsity.solve, X, Y, groups, lam)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    return f"{rows} generated rows: {seconds:.1f} s, {peak:.2f} GB, {fit.iterations} passes, converged {fit.converged}"


def main(_):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES.value :])  # Child processes inherit it.
    for rows in ROWS.value:
        print(in_fresh_process(scale, int(rows)), flush=True)
    for dataset in DATASETS.value if DATA.value else []:
        for case, tol in itertools.product(CASES.value, TOLS.value):
            print(compare(dataset, case, float(tol)), flush=True)


if __name__ == "__main__":
    flags.register_multi_flags_validator([DATA, ROWS], lambda given: any(given.values()), "Give --data or --rows.")
    app.run(main)
