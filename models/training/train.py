"""Trains one network of the model on one device for a fixed time, from a directory of photos."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
import winograd
from crops import CropSampler
from model_file import NETWORKS, PRIOR, load_networks, save_networks
from muon import Muon
from network import CompactUNet
from perceptual import PerceptualLoss
from tasks import TASKS, Batch, Problems, Task
from torch import Tensor

HAS_CUDA = torch.cuda.is_available()
USES_AUTOCAST = HAS_CUDA or "avx512_bf16" in Path("/proc/cpuinfo").read_text()
DEVICE = "cuda" if HAS_CUDA else "cpu"
# The rounding error of bf16 is comparable to the lowest noise levels, so a GPU uses fp16.
AUTOCAST_TYPE = torch.float16 if HAS_CUDA else torch.bfloat16
LOSS_SCALE = 4096  # Keeps the gradients within the normal range of fp16.
PREFETCH_STEP_COUNT = 32 if HAS_CUDA else 8


class SolverPipeline:
    """Holds `count` problems at each step of a task, and advances all of them together."""

    def __init__(self, task: Task, count: int, sampler: CropSampler) -> None:
        self.task, self.count = task, count
        self.new_problems = self.iterate_new_problems(sampler)
        self.problems = task.draw_problems(sampler.sample_crops(count * task.step_count))
        self.steps = torch.arange(task.step_count).repeat_interleave(count).view(-1, 1, 1, 1)

    def iterate_new_problems(self, sampler: CropSampler) -> Iterator[Problems]:
        while True:
            problems = self.task.draw_problems(
                sampler.sample_crops(PREFETCH_STEP_COUNT * self.count)
            )
            for index in range(PREFETCH_STEP_COUNT):
                yield {name: value[index::PREFETCH_STEP_COUNT] for name, value in problems.items()}

    def make_next_batch(self) -> Batch:
        self.problems = {
            name: torch.cat([value, self.problems[name][: -self.count]])
            for name, value in next(self.new_problems).items()
        }
        return self.task.make_batch(self.problems, self.steps)


class Trainer:
    def __init__(self, options: argparse.Namespace) -> None:
        self.model = CompactUNet(options.channels, options.block_counts)
        self.network, self.channels = options.network, options.channels
        self.networks = load_networks(options.initial_weights) if options.initial_weights else {}
        if self.network in self.networks:
            self.model.load_state_dict(self.networks[self.network])
        self.model.to(DEVICE, memory_format=torch.channels_last)
        if not USES_AUTOCAST:
            winograd.replace_convolutions(self.model)
        self.optimizer = Muon(self.model, max_gradient_norm=2 * LOSS_SCALE)
        self.compute_loss = torch.compile(
            self._compute_loss, dynamic=False, disable=options.no_compile
        )
        self.perceptual_loss: PerceptualLoss | None = None
        self.perceptual_weight = options.perceptual_weight
        # The two denoising tasks come first. They must predict the posterior mean.
        self.operator_slice = slice(sum(options.task_counts[:2]), None)

    def _compute_loss(self, batch: Batch) -> tuple[Tensor, Tensor]:
        denoised = self.model(*batch[:4])
        errors = (batch.error_weights * (denoised - batch.target).square()).mean((1, 2, 3))
        # The root keeps the hardest crops from dominating the gradient.
        return 4 * (errors + 1e-3).sqrt().sum(), denoised

    def run_step(self, batch: Batch) -> Tensor:
        """Updates the weights, and returns the denoised images."""
        self.model.zero_grad()
        with torch.autocast(DEVICE, AUTOCAST_TYPE, enabled=USES_AUTOCAST, cache_enabled=False):
            loss, denoised = self.compute_loss(batch)
            if self.perceptual_loss:
                distances = self.perceptual_loss.measure_distances(
                    denoised[self.operator_slice], batch.target[self.operator_slice]
                )
                loss = loss + self.perceptual_weight * distances.sum()
        (LOSS_SCALE / len(denoised) * loss).backward()
        self.optimizer.update_parameters()
        return denoised.detach()

    def save_model(self, directory: Path) -> None:
        """The other network of the initial weights is copied unchanged."""
        networks = self.networks | {self.network: self.model.state_dict()}
        save_networks(networks, self.channels, directory)


def capture_graph(run_step: Callable[[Batch], Tensor], batch: Batch) -> Callable[[Batch], Tensor]:
    """Returns `run_step` as a CUDA graph, for batches with the shapes of `batch`."""
    run_step(batch)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        output = run_step(batch)

    def replay_graph(inputs: Batch) -> Tensor:
        torch._foreach_copy_(batch, inputs)
        graph.replay()
        return output

    return replay_graph


def join_batches(batches: list[Batch]) -> Batch:
    return Batch(*map(torch.cat, zip(*batches, strict=True)))


@torch.no_grad()
def measure_psnr(model: CompactUNet, task: Task, problems: Problems) -> float:
    problems = dict(problems)
    for step in range(task.step_count):
        batch = task.make_batch(problems, step)
        task.update_state(problems, batch, model(*batch[:4]))
    errors = (problems["x0"] - problems["target"]).square().mean((1, 2, 3))
    return -10 * (errors / 4 + 1e-5).log10().mean().item()


def get_task_counts(options: argparse.Namespace) -> dict[str, int]:
    """Returns the new problems per step, for each task that has any."""
    return {name: n for name, n in zip(TASKS, options.task_counts, strict=True) if n > 0}


def train_model(options: argparse.Namespace) -> None:
    trainer = Trainer(options)
    counts = get_task_counts(options)
    tasks = {name: TASKS[name](options.side) for name in counts}
    torch.manual_seed(0)
    sampler = CropSampler(sorted(options.validation.iterdir()), options.side)
    validation = {name: tasks[name].draw_problems(sampler.sample_crops(64)) for name in tasks}
    torch.seed()
    sampler = CropSampler(sorted(options.photos.iterdir()), options.side)
    pipelines = [SolverPipeline(tasks[name], count, sampler) for name, count in counts.items()]

    def make_step_function() -> Callable[[Batch], Tensor]:
        if options.no_graph or not HAS_CUDA:
            return trainer.run_step
        batch = join_batches([pipeline.make_next_batch() for pipeline in pipelines])
        return capture_graph(trainer.run_step, batch)

    run_step = make_step_function()
    start, step_count = time.monotonic(), 0
    for report in range(1, options.report_count + 1):
        if options.vgg_weights and report == options.report_count:
            trainer.save_model(options.output / "squared_error_only")
            trainer.perceptual_loss = PerceptualLoss(options.vgg_weights)
            run_step = make_step_function()
        while (progress := (time.monotonic() - start) / options.seconds) < (
            report / options.report_count
        ):
            position = options.schedule[0] + progress * (options.schedule[1] - options.schedule[0])
            step_count += 1
            trainer.optimizer.learning_rate.fill_(
                options.learning_rate * min(step_count / 100, 1 - position)
            )
            batches = [pipeline.make_next_batch() for pipeline in pipelines]
            outputs = run_step(join_batches(batches)).split([len(b.noisy) for b in batches])
            for pipeline, batch, denoised in zip(pipelines, batches, outputs, strict=True):
                pipeline.task.update_state(pipeline.problems, batch, denoised)
        trainer.save_model(options.output)
        scores = (
            f"{name} {measure_psnr(trainer.model, task, validation[name]):.2f}"
            for name, task in tasks.items()
        )
        print(f"{progress:.0%}, {step_count} steps; PSNR: {', '.join(scores)}", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, required=True)
    parser.add_argument("--validation", type=Path, required=True)
    parser.add_argument("--output", type=Path, required=True)
    parser.add_argument("--initial-weights", type=Path)
    parser.add_argument("--network", choices=NETWORKS, default=PRIOR, help="The one to train")
    parser.add_argument("--seconds", type=float, required=True)
    parser.add_argument(
        "--schedule",
        type=float,
        nargs=2,
        default=[0, 1],
        help="This run's part of the linear decay",
    )
    parser.add_argument("--channels", type=int, nargs="+", default=[64, 128, 128])
    parser.add_argument("--block-counts", type=int, nargs="+", default=[3, 2, 1])
    parser.add_argument("--learning-rate", type=float, default=1e-3)
    parser.add_argument(
        "--task-counts",
        type=int,
        nargs=len(TASKS),
        default=[44, 0, 5, 6, 4],
        help=f"New problems per step, for the tasks {', '.join(TASKS)}",
    )
    parser.add_argument(
        "--vgg-weights", type=Path, help="Adds a perceptual loss before the last report"
    )
    parser.add_argument("--perceptual-weight", type=float, default=0.6)
    parser.add_argument("--side", type=int, default=128, help="Of a crop; a multiple of 32")
    parser.add_argument("--report-count", type=int, default=10, help="Validations and saves")
    parser.add_argument("--no-graph", action="store_true", help="Do not capture a CUDA graph")
    parser.add_argument("--no-compile", action="store_true")
    options = parser.parse_args()
    if options.network != PRIOR and list(get_task_counts(options)) != ["real"]:
        parser.error("--network camera_denoiser: --task-counts must be 0 except for the task real")
    return options


if __name__ == "__main__":
    if HAS_CUDA:
        torch.set_default_device("cuda")
        torch.backends.cudnn.benchmark = True
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.
    train_model(parse_options())
