"""Times `hcn_jax.sparsity` on objective (4), on one core, beside a baseline script.

    python -m benchmarks.sparsity --data=DATA --baseline="ADELIE_PYTHON adelie_groups.py" --workdir=DIR
    python -m benchmarks.sparsity --rows=100000,1000000

DATA holds awa/ and cub/, with the files that `awa` and `cub` below read. The baseline is given an .npz file of X, Y,
groups and lam, and prints its seconds and objective as JSON. It is slow, so its answers stay in DIR; delete them to
time it again. `--rows` measures time and peak memory on generated data instead. Each figure comes from a new process.
"""

import itertools
import json
import multiprocessing
import os
import resource
import shlex
import tempfile
import time
from pathlib import Path

import numpy as np
from absl import app, flags

from benchmarks.processes import ALLOCATOR, measure
from hcn_jax.files import read_json, write_json

DATA = flags.DEFINE_string("data", None, "The folder that holds awa/ and cub/.")
BASELINE = flags.DEFINE_string("baseline", None, "The command that solves a problem file with the other library.")
WORKDIR = flags.DEFINE_string("workdir", "sparsity_benchmark", "Where the baseline's answers are kept.")
DATASETS = flags.DEFINE_list("datasets", "awa,cub", "awa, cub, or the sizes of generated data: 3000x256x40x8.")
CASES = flags.DEFINE_list("cases", "0.1,0.01,path", "Fractions of lambda_max; `path` is 20 of them, from 1 to 0.01.")
INTERCEPT = flags.DEFINE_bool("intercept", False, "Fit intercepts, which the baseline cannot.")
TOL = flags.DEFINE_float("tol", 1e-6, "The relative duality gap at which to stop.")
CORES = flags.DEFINE_integer("cores", 1, "How many cores to run on.")
ROWS = flags.DEFINE_list("rows", [], "Row counts of generated problems with 512 features and 312 attributes.")


def awa(folder):
    """60% of the images of the 40 seen classes, as in the paper."""
    from hcn_jax.sparsity import group_index

    official, archive = folder / "Animals_with_Attributes", np.load(folder / "features_pca185.npz")
    classes, predicates = (np.loadtxt(official / name, str)[:, 1] for name in ("classes.txt", "predicates.txt"))
    labels = archive["class_index"]
    seen = np.flatnonzero(np.isin(classes[labels], np.loadtxt(official / "trainclasses.txt", str)))
    rows = np.sort(np.random.default_rng(0).permutation(seen)[: int(0.6 * len(seen))])
    groups = group_index(read_json(folder / "attribute_groups_9.model-labelled.json")["groups"], predicates)
    Y = np.loadtxt(official / "predicate-matrix-binary.txt", np.uint8)[labels[rows]]
    return archive["features"][rows].astype(np.float32), Y, groups


def cub(folder):
    """The images of 100 random species."""
    archive, labels = np.load(folder / "resnet_logits_pca128.npz"), np.load(folder / "image_attributes_lossy.npz")
    rows = np.isin(archive["class_id"], np.random.default_rng(0).permutation(200)[:100] + 1)
    return archive["features"][rows].astype(np.float32), labels["labels"][rows], labels["attribute_group"]


def generated(rows, features, attributes, groups):
    """Independent normal features, of which 32 give the labels' log odds."""
    rng = np.random.default_rng(0)
    X, Y = rng.standard_normal((rows, features), np.float32), np.empty((rows, attributes), np.float32)
    truth = rng.standard_normal((32, attributes), np.float32) / 5
    for x, y in zip(np.array_split(X, 100), np.array_split(Y, 100)):
        y[:] = x[:, :32] @ truth + rng.logistic(size=y.shape) > 0
    return X, Y, np.arange(attributes) % groups


def in_fresh_process(function, *args):
    """A child's peak memory is at least its parent's, so only children import JAX or hold data."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, args)


def timed(function, *args, **options):
    start = time.perf_counter()
    result = function(*args, **options)
    return time.perf_counter() - start, result


def peak_gb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9


def time_solver(folder, case, intercept, tol, problem_file):
    """The first call, which compiles, and the median of three more. Saves the problem for the baseline."""
    from hcn_jax.sparsity import lambda_max, solve_path

    read = {"awa": awa, "cub": cub}.get(folder.name)
    X, Y, groups = read(folder) if read else generated(*map(int, folder.name.split("x")))
    fractions = np.geomspace(1, 0.01, 20) if case == "path" else np.array([float(case)])
    lams = fractions * lambda_max(X, Y, groups, intercept)
    np.savez(problem_file, X=X, Y=Y, groups=groups, lam=lams)
    cold, path = timed(solve_path, X, Y, groups, lams, intercept, tol=tol)
    warm = np.median([timed(solve_path, X, Y, groups, lams, intercept, tol=tol)[0] for _ in range(3)])
    line = (
        f"{folder.name} {(*X.shape, Y.shape[1])} {case}: warm {warm:.3f} s, cold {cold:.2f} s, peak {peak_gb():.2f} GB"
    )
    line += f", {sum(fit.iterations for fit in path)} passes, converged {all(fit.converged for fit in path)}"
    return line, cold, warm, path[-1].objective


def run_baseline(name, problem_file):
    answer = Path(WORKDIR.value, f"{name}.json")
    if not answer.exists():
        output, cost = measure(*shlex.split(BASELINE.value), problem_file)
        write_json(answer, cost | json.loads(output))
    return read_json(answer)


def compare(dataset, case):
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        arguments = Path(DATA.value, dataset), case, INTERCEPT.value, TOL.value, file.name
        line, cold, warm, objective = in_fresh_process(time_solver, *arguments)
        if BASELINE.value and not INTERCEPT.value:
            other = run_baseline(f"{dataset}_{case}", file.name)
            line += f"; baseline {other['seconds']:.2f} s, peak {other['peak_gb']:.2f} GB"
            line += f": {other['seconds'] / warm:.1f}x warm, {other['seconds'] / cold:.1f}x cold"
            line += f"; our objective is {objective / other['objective'] - 1:+.1e} from its, relatively"
    return line


def scale(rows):
    """One solve near half of lambda_max, compiling included, and the process's peak memory, the data included."""
    from hcn_jax.sparsity import lambda_max, solve

    X, Y, groups = generated(rows, 512, 312, 28)
    lam = 0.5 * lambda_max(X[:10_000], Y[:10_000], groups) * rows / min(rows, 10_000)
    start = time.process_time()
    fit = solve(X, Y, groups, lam)
    seconds = time.process_time() - start
    return f"{rows} rows: {seconds:.1f} CPU-s, {peak_gb():.2f} GB, {fit.iterations} passes, converged {fit.converged}"


def main(_):
    # Child processes inherit these.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[-CORES.value :])
    os.environ.update(JAX_ENABLE_COMPILATION_CACHE="false", JAX_PLATFORMS="cpu")
    for rows in ROWS.value:
        print(in_fresh_process(scale, int(rows)), flush=True)
    os.environ.update(ALLOCATOR)  # Not above, where the default allocator's fragmentation should count.
    for dataset, case in itertools.product(DATASETS.value if DATA.value else [], CASES.value):
        print(compare(dataset, case), flush=True)


if __name__ == "__main__":
    flags.register_multi_flags_validator([DATA, ROWS], lambda given: any(given.values()), "Give --data or --rows.")
    app.run(main)
