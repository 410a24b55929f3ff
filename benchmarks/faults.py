"""Interrupts training, caching, editing and report writing at random moments, and checks what is left.

  python -m benchmarks.faults [--faults=KILL] [--trials=50] [--seed=0] [--backbone=resnet18]
  python -m benchmarks.faults --faults=TERM,INT,twin
  python -m benchmarks.faults --faults=full --small_disk=FOLDER

KILL, TERM and INT are signals; "twin" starts a command twice at once; "full" leaves a random amount of room on the
empty file system of about 100 MB at FOLDER. After a fault, every visible file must equal an undisturbed run's, or be
as it was before. Repeating the command must then give the undisturbed result, without writing again what was finished.

The commands are forked from this process, which has imported everything, so that no fault falls on an import. Half of
the signals come after a random share of the processor time, and half just before a random file operation.
"""

import argparse
import hashlib
import itertools
import multiprocessing
import os
import random
import re
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil
import safetensors.numpy

from experiments import cli
from experiments._command import tune_process

FORK = multiprocessing.get_context("fork")
WORKS = ("training", "caching", "editing", "reporting")
_TIMING = re.compile(rb'"images_per_second": ?[\d.e+]+')


class Command:
    """`hcn` running in a folder, with its cache there. It sends itself `number` at its file operation `at`."""

    def __init__(self, arguments: list[str], folder: Path, number: int = 0, at: int = -1):
        self.operations, self._log = FORK.RawValue("i"), tempfile.TemporaryFile("w+")  # noqa: SIM115
        self.process = FORK.Process(target=self._run, args=(arguments, folder, number, at))
        self.process.start()

    def _run(self, arguments: list[str], folder: Path, number: int, at: int) -> None:
        from hcn_jax.training import loop

        def count(event: str, details: tuple) -> None:
            writes = event == "open" and details[2] & (os.O_WRONLY | os.O_RDWR)
            if writes or event in ("os.rename", "os.remove", "os.rmdir"):
                self.operations.value += 1
                if self.operations.value == at:
                    os.kill(os.getpid(), number)

        loop.CHECKPOINT_SECONDS = 0
        os.chdir(folder)
        os.environ["HCN_CACHE"], sys.argv = str(folder / "cache"), ["hcn", *arguments]
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        os.dup2(self._log.fileno(), 2)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A job in the background ignores it.
        sys.addaudithook(count)
        cli.main()

    def work_until(self, seconds: float) -> float:
        """Waits for so much processor time to be used, or for the end. Returns the time used."""
        used, status = 0.0, psutil.Process(self.process.pid)
        while used < seconds and self.process.is_alive():
            used = sum(status.cpu_times()[:2])
            time.sleep(0.005)
        return used

    def end(self) -> tuple[int, str]:
        """The exit status and the messages, of which none may be a traceback."""
        self.process.join()
        self._log.seek(0)
        messages = self._log.read().strip()
        assert "Traceback" not in messages, messages
        return self.process.exitcode, messages


def results(folder: Path) -> dict[str, tuple[str, int]]:
    """A digest of each visible result, apart from timings, and its file's identity."""
    found = {}
    for path in folder.rglob("*"):
        parts = path.relative_to(folder).parts
        if path.is_file() and not any(part.startswith(".") or part in ("checkpoints", "logs") for part in parts):
            content = path.read_bytes()
            if path.suffix == ".safetensors":
                content = b"".join(array.tobytes() for _, array in sorted(safetensors.numpy.load(content).items()))
            found["/".join(parts)] = hashlib.sha256(_TIMING.sub(b"", content)).hexdigest(), path.stat().st_ino
    return found


class Work:
    """A command, the folder that it starts in, and what it does undisturbed."""

    def __init__(self, arguments: list[str], start: Path, finished: Path):
        self.arguments, self.start, self.finished, self.before = arguments, start, finished, results(start)
        for _ in range(2):  # The second finds its programs compiled, as the trials will.
            command = Command(arguments, self._copy(finished))
            self.seconds = command.work_until(float("inf"))
            assert command.end()[0] == 0, command.end()
        self.operations, self.expected = command.operations.value, results(finished)
        self.bytes = sum(path.stat().st_size for path in finished.rglob("*"))
        self.bytes -= sum(path.stat().st_size for path in start.rglob("*"))

    def _copy(self, folder: Path) -> Path:
        shutil.rmtree(folder, ignore_errors=True)
        return shutil.copytree(self.start, folder)

    def trial(self, fault: str, folder: Path, rng: random.Random) -> str | None:
        """Checks one fault, and returns how the command took it, or None if the command finished first."""
        self._copy(folder)
        status, messages = {"twin": self._twin, "full": self._full}.get(fault, self._signal)(fault, folder, rng)
        assert status in (0, {"KILL": -signal.SIGKILL, "twin": 1, "full": 1}.get(fault, 130)), (status, messages)
        left = results(folder)
        assert left.keys() >= self.before.keys()
        for name, (digest, _) in left.items():
            assert digest in (self.expected[name][0], self.before.get(name, [None])[0]), f"{name} is not whole"

        time.sleep(1.1)  # A scratch folder is safe for a second.
        repeated, said = Command(self.arguments, folder).end()
        assert (repeated, said) == (0, "") or "exists already" in said, said
        now = results(folder)
        assert now.keys() == self.expected.keys()
        different = [name for name in now if now[name][0] != self.expected[name][0]]
        # An image's place in its batch can change how a feature is rounded, and with that all that follows.
        rounded = [name for name in different if "features/" in name]
        assert rounded or not different, f"{different} differ from the undisturbed run's"
        for name in rounded:
            np.testing.assert_allclose(*(np.fromfile(at / name, "f2") for at in (folder, self.finished)), 2e-3, 1e-4)
        for name in left:
            if "features/" in name or name.endswith(".safetensors"):
                assert now[name] == left[name], f"{name} was finished, and was written again"
        assert not [path for path in folder.rglob(".partial-*/*") if path.stat().st_size], "A scratch file is left"
        return f"{len(left)} of {len(now)} files whole. {messages}" if status or fault == "twin" else None

    def _signal(self, fault: str, folder: Path, rng: random.Random) -> tuple[int, str]:
        number = signal.Signals[f"SIG{fault}"]
        if rng.random() < 0.5:
            return Command(self.arguments, folder, number, rng.randint(1, self.operations)).end()
        command = Command(self.arguments, folder)
        command.work_until(rng.uniform(0.05, 1) * self.seconds)
        if command.process.is_alive():
            os.kill(command.process.pid, number)
        return command.end()

    def _twin(self, fault: str, folder: Path, rng: random.Random) -> tuple[int, str]:
        """Two runs on one cache have different workdirs; any other two have the same."""
        other = ["--workdir=.twin"] * any("features/" in name for name in self.expected)
        pair = [Command(self.arguments, folder), Command(self.arguments + other, folder)]
        better, worse = sorted(command.end() for command in pair)
        assert better[0] == 0 and not (other and worse[0]), (better, worse)
        return worse

    def _full(self, fault: str, folder: Path, rng: random.Random) -> tuple[int, str]:
        room = int(4096 * (max(self.bytes, 8192) / 4096) ** rng.random())
        with tempfile.TemporaryFile(dir=folder.parent) as ballast:
            os.posix_fallocate(ballast.fileno(), 0, shutil.disk_usage(folder).free - room)
            return Command(self.arguments, folder).end()


def prepare(scratch: Path, backbone: str) -> dict[str, Work]:
    from hcn_jax.data import demo

    demo.write_folder(demo.generate(train_size=144, test_size=36), scratch / "photos")
    (scratch / "edits.csv").write_text("action,attribute,value\nrename,0,first\nremove everywhere,1,\n")
    (scratch / "empty").mkdir()
    train = ["train", f"--dataset={scratch}/photos", f"--hierarchy={scratch}/photos/taxonomy.csv", "--workdir=run"]
    small = ["--backbone=small", "--image_size=32", "--epochs=6", "--batch_size=32"]
    works = {"training": Work([*train, *small], scratch / "empty", scratch / "trained")}
    works["caching"] = Work(
        [*train, f"--backbone={backbone}", "--image_size=64"], scratch / "empty", scratch / "cached"
    )
    works["editing"] = Work(["edit", "--workdir=run", f"{scratch}/edits.csv"], scratch / "trained", scratch / "edited")
    (shutil.copytree(scratch / "trained", scratch / "stale") / "run/report.html").write_text("An older page.")
    works["reporting"] = Work(["report", "--workdir=run"], scratch / "stale", scratch / "reported")
    return works


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--faults", default="KILL")  # Not absl, whose flags the forked commands define again.
    parser.add_argument("--trials", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--backbone", default="resnet18", help="A pretrained backbone's name or folder.")
    parser.add_argument("--small_disk", type=Path)
    options = parser.parse_args()
    if "full" in options.faults and not (options.small_disk and shutil.disk_usage(options.small_disk).total < 2**30):
        parser.error("--faults=full fills --small_disk, which must be a file system of its own, under 1 GB.")

    with tempfile.TemporaryDirectory() as scratch, tempfile.TemporaryDirectory(dir=options.small_disk) as place:
        os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", f"{scratch}/compiled")
        tune_process()
        for module in ("editing", "workflow", "report.content", "training.criteria", "model.backbones.pretrained"):
            __import__(f"hcn_jax.{module}")
        works, rng, passed = prepare(Path(scratch), options.backbone), random.Random(options.seed), Counter()
        kinds = itertools.cycle(itertools.product(options.faults.split(","), WORKS))
        for fault, name in itertools.islice(kinds, options.trials):
            while (outcome := works[name].trial(fault, Path(place, "trial"), rng)) is None:
                pass
            passed[f"{fault} in {name}"] += 1
            print(f"{fault} in {name}: {outcome}", flush=True)
    print(f"All {passed.total()} passed:", ", ".join(f"{count} {kind}" for kind, count in passed.items()))


if __name__ == "__main__":
    main()
