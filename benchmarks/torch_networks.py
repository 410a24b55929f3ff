"""PyTorch peers for training: channels-last, in bfloat16 on a GPU and in the faster precision on a CPU. Prints JSON.

torch_networks.py step nin|resnet18 BATCH STEPS    images a second, with the 1,860 by 6,144 head and SGD
torch_networks.py speedy DATA.npz EPOCHS [compile] the `speedy` recipe on arrays of CIFAR-100, with its accuracy
"""

import json
import statistics
import sys
import time

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
BFLOAT16 = DEVICE == "cuda" or torch.cpu._is_avx512_bf16_supported()
torch.backends.cudnn.benchmark = True
torch.set_float32_matmul_precision("high")


def now() -> float:
    if DEVICE == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class HCN(nn.Module):
    """A backbone under the paper's head. `above` [N, N] marks each node's ancestors; the first `inner` are inner."""

    def __init__(self, backbone: nn.Module, channels: int, attributes: int, above: torch.Tensor, inner: int):
        super().__init__()
        self.upper = nn.Sequential(backbone, nn.Conv2d(channels, attributes, 1))
        self.classifier = nn.Linear(attributes, len(above))
        self.criteria = nn.Parameter(nn.init.xavier_uniform_(torch.empty(len(above), attributes)))
        self.above, self.inner = nn.Buffer(above), inner
        self.sparse = nn.Buffer(above.to_sparse()) if DEVICE == "cpu" else None
        self.to(DEVICE).upper.to(memory_format=torch.channels_last)

    def forward(self, images):
        with torch.autocast(DEVICE, torch.bfloat16, enabled=BFLOAT16):
            attributes = self.upper(images.contiguous(memory_format=torch.channels_last)).amax((2, 3))
            return self.classifier(F.leaky_relu(attributes, 0.1)).float()

    def loss(self, images, nodes, smoothing=0.0):
        inner, image = self.inner, self(images)
        prototypes = (self.above if self.sparse is None else self.sparse) @ F.leaky_relu(self.criteria, 0.1)
        with torch.autocast(DEVICE, torch.bfloat16, enabled=BFLOAT16):
            weight, bias = self.classifier.weight, self.classifier.bias
            leaf_scores = F.linear(prototypes[inner:], weight[inner:], bias[inner:]).float()
            inner_scores = F.linear(prototypes, weight[:inner], bias[:inner]).float()
        paths = [(image, self.above[nodes]), (inner_scores, self.above)]
        return (
            0.69 * F.cross_entropy(image[:, inner:], nodes - inner, label_smoothing=smoothing)
            - 0.29 * leaf_scores.log_softmax(1).diagonal().mean()
            + sum(0.01 * inner * F.binary_cross_entropy_with_logits(x[:, :inner], y[:, :inner]) for x, y in paths)
        )


def nin() -> tuple[nn.Module, int]:
    layers, channels = [nn.Conv2d(3, 96, 11, 4), nn.ReLU(True)], 96
    for width, size in ((256, 5), (384, 3), (1024, 3)):
        layers += [layer for _ in range(2) for layer in (nn.Conv2d(channels, channels, 1), nn.ReLU(True))]
        layers += [
            nn.MaxPool2d(3, 2, ceil_mode=True),
            nn.Conv2d(channels, width, size, padding=size // 2),
            nn.ReLU(True),
        ]
        channels = width
    return nn.Sequential(*layers), channels


def normed(channels: int, width: int, size: int, stride: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(channels, width, size, stride, size // 2, bias=False), nn.BatchNorm2d(width)]


class Residual(nn.Module):
    def __init__(self, channels: int, width: int):
        super().__init__()
        stride = width // channels
        self.body = nn.Sequential(*normed(channels, width, 3, stride), nn.ReLU(True), *normed(width, width, 3))
        self.shortcut = nn.Sequential(*normed(channels, width, 1, stride)) if stride > 1 else nn.Identity()

    def forward(self, x):
        return (self.body(x) + self.shortcut(x)).relu_()


def resnet18() -> tuple[nn.Module, int]:
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = *normed(3, 64, 7, 2), nn.ReLU(True), nn.MaxPool2d(3, 2, 1)
    return nn.Sequential(*stem, *map(Residual, widths, widths[1:])), 512


def step_rate(name: str, batch: int, steps: int) -> dict[str, float]:
    above = (torch.rand(1860, 1860) < 0.006).float()
    model = HCN(*{"nin": nin, "resnet18": resnet18}[name](), 6144, above, 860)
    sgd = torch.optim.SGD(model.parameters(), 1e-4, 0.9, weight_decay=1e-3, fused=True)
    images, nodes = torch.rand(batch, 3, 224, 224, device=DEVICE), torch.randint(860, 1860, (batch,), device=DEVICE)
    seconds = []
    for _ in range(2 + steps):
        began = now()
        sgd.zero_grad()
        model.loss(images, nodes).backward()
        sgd.step()
        seconds.append(now() - began)
    return {"first_step_seconds": seconds[0], "images_per_second": batch / statistics.median(seconds[2:])}


class Whitening(nn.Module):
    def __init__(self, matrix: np.ndarray):
        super().__init__()
        kernel = torch.tensor(matrix).reshape(2, 2, 3, 12).permute(3, 2, 0, 1)
        self.kernel = nn.Buffer(torch.cat([kernel, -kernel]))

    def forward(self, images):
        return F.silu(F.conv2d(F.pad(images - 0.48, (0, 1, 0, 1), "replicate"), self.kernel))


def speedy(whitening: np.ndarray) -> nn.Module:
    layers, channels = [Whitening(whitening)], 24
    for width in (64, 256, 512):
        for pool in (nn.MaxPool2d(2), nn.Identity()):
            convolution, norm = normed(channels, width, 3)
            nn.init.kaiming_uniform_(convolution.weight, nonlinearity="linear")
            nn.init.dirac_(convolution.weight.data[:channels])
            layers += [convolution, pool, norm, nn.SiLU()]
            channels = width
    return nn.Sequential(*layers)


def orthogonalised(kernel: torch.Tensor) -> torch.Tensor:
    """Muon's five Newton-Schulz steps."""
    x = kernel.flatten(1).bfloat16() if BFLOAT16 else kernel.flatten(1)
    x = x / (x.norm() + 1e-8)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.reshape(kernel.shape)


def train_speedy(path: str, epochs: int, compiled: bool) -> dict[str, float]:
    data = np.load(path)
    recipe, batch, inner = json.loads(str(data["recipe"])), int(data["batch_size"]), int(data["inner"])
    images, tests = (torch.tensor(data[name], device=DEVICE).permute(0, 3, 1, 2) / 255 for name in ("train", "test"))
    nodes, answers = (torch.tensor(data[name], device=DEVICE).long() for name in ("train_nodes", "test_nodes"))
    model = HCN(speedy(data["whitening"]), 512, 512, torch.tensor(data["H"].T.copy()), inner)
    kernels, vectors = ([p for p in model.parameters() if p.ndim == rank] for rank in (4, 1))
    rates = [recipe["kernel_rate"]] * (len(kernels) - 1) + [recipe["attribute_rate"]]
    momenta = [torch.zeros_like(kernel) for kernel in kernels]
    matrices = {"params": [model.criteria, model.classifier.weight], "weight_decay": recipe["classifier_decay"]}
    adam = torch.optim.AdamW([matrices, {"params": vectors, "weight_decay": 0}], betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def muon(factor: torch.Tensor) -> None:
        for kernel, momentum, rate in zip(kernels, momenta, rates):
            direction = kernel.grad.lerp(momentum.lerp_(kernel.grad, 1 - recipe["momentum"]), recipe["momentum"])
            kernel -= factor * rate * (orthogonalised(direction) + recipe["kernel_decay"] * kernel)

    loss, muon = (torch.compile(f, dynamic=False) if compiled else f for f in (model.loss, muon))
    padded, flips, per_epoch = (
        F.pad(images, (2,) * 4, "reflect"),
        torch.rand(len(images), device=DEVICE) < 0.5,
        len(images) // batch,
    )
    windows, seconds, sizes = padded.unfold(2, 32, 1).unfold(3, 32, 1), [], []
    for step in range(epochs * per_epoch):
        done = (step + 0.5) / (epochs * per_epoch)
        size = int(data["sizes"][np.searchsorted(np.cumsum(data["ramp"]), done)])
        if step % per_epoch == 0:
            began, order, flips = now(), torch.randperm(len(images), device=DEVICE), ~flips
            top, left = torch.randint(5, (2, len(images)), device=DEVICE)
            crops = windows[order, :, top, left]
            crops, labels = torch.where(flips[order, None, None, None], crops.flip(3), crops), nodes[order]
        rows = slice(step % per_epoch * batch, (step % per_epoch + 1) * batch)
        x = crops[rows] if size == 32 else F.interpolate(crops[rows], size, mode="bilinear", antialias=True)
        factor = min(1, done / recipe["warmup"], (1 - done) / recipe["cooldown"])
        for group, name in zip(adam.param_groups, ("classifier_rate", "vector_rate")):
            group["lr"] = factor * recipe[name]
        model.zero_grad()
        loss(x, labels[rows], recipe["smoothing"]).backward()
        adam.step()
        muon(torch.full((), factor, device=DEVICE))
        if (step + 1) % per_epoch == 0:
            seconds.append(now() - began)
            sizes.append(size)
    with torch.no_grad():
        predicted = torch.cat([model.eval()(part)[:, inner:].argmax(1) for part in tests.split(2000)]) + inner
    steady = statistics.median(time for time, size in zip(seconds, sizes) if size == 32)
    training = sum(statistics.median(t for t, other in zip(seconds, sizes) if other == size) for size in sizes)
    top1 = (predicted == answers).float().mean().item()
    return {"top1": top1, "images_per_second": per_epoch * batch / steady, "training_seconds": training}


if __name__ == "__main__":
    torch.manual_seed(0)
    match sys.argv[1:]:
        case ["step", name, batch, steps]:
            print(json.dumps(step_rate(name, int(batch), int(steps))))
        case ["speedy", path, epochs, *options]:
            print(json.dumps(train_speedy(path, int(epochs), options == ["compile"])))
        case _:
            sys.exit(__doc__)
