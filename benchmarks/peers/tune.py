"""Searches ADMM's settings around its defaults, one coordinate at a time, for each task.

The constants in server/solvers/admm_defaults.cc are fitted to the settings that this script prints.
"""

import argparse
import tempfile
from pathlib import Path

from service import Server
from tasks import DegradedSet, Scores, list_secondary_tasks, list_tasks

# In dB per unit of LPIPS: 0.01 of LPIPS is worth 0.1 dB.
LPIPS_WEIGHT = 10
# In dB. A smaller gain does not move a setting.
MIN_GAIN = 0.01
# For each setting, the search step as a ratio, and the maximum.
SEARCH_STEPS = {
    "sigma_end": (1.25, 100),
    "prior_weight": (1.3, 1000),
    "perturbation": (1.25, 1),
    "sigma_start": (1.5, 100),
    "damping": (1.4, 1),
    "relaxation": (1.2, 2),
}


def compute_objective(scores: Scores) -> float:
    return scores[0] - LPIPS_WEIGHT * scores[1]


def tune_task(server: Server, images: DegradedSet, flags: list[str], round_count: int) -> None:
    def score_settings(settings: dict[str, float]) -> Scores:
        options = [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]
        return images.score_restorations(
            server, ["--solver=admm", f"--steps={step_count}", *options]
        )

    def print_settings(label: str, settings: dict[str, float], scores: Scores) -> None:
        values = " ".join(f"{name} {value:.3g}" for name, value in settings.items())
        print(
            f"{images.task.name:<15}{label:<8}{scores[0]:.2f} / {scores[1]:.4f}  {values}",
            flush=True,
        )

    solver = images.restore_image(server, 0, ["--solver=admm", *flags])["solver"]
    settings, step_count = solver["admm"], solver["steps"]
    scores = score_settings(settings)
    print_settings("default", settings, scores)
    for name, (step, maximum) in list(SEARCH_STEPS.items()) * round_count:
        for ratio in (step, 1 / step):
            initial_value = settings[name]
            while True:
                candidate = settings | {name: min(settings[name] * ratio, maximum)}
                if candidate == settings or not (
                    0.01 <= candidate["sigma_end"] <= candidate["sigma_start"]
                ):
                    break
                candidate_scores = score_settings(candidate)
                if compute_objective(candidate_scores) < compute_objective(scores) + MIN_GAIN:
                    break
                settings, scores = candidate, candidate_scores
            if settings[name] != initial_value:
                break
    print_settings("tuned", settings, scores)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("image_directory", type=Path, help="a directory of clean PNGs")
    parser.add_argument("shake_kernel", type=Path, help="a camera-shake kernel, as CSV")
    parser.add_argument("--model", default="photo")
    parser.add_argument("--tasks", nargs="+", help="default: all that take more than one step")
    parser.add_argument(
        "--flags", default="", help="client flags to start from, such as --quality=best"
    )
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    clean_paths = sorted(args.image_directory.glob("*.png"))
    with tempfile.TemporaryDirectory() as directory, Server(args.model, ["--lpips"]) as server:
        for task in list_tasks(args.shake_kernel) + list_secondary_tasks(args.shake_kernel):
            if task.name in args.tasks if args.tasks else task.command != "denoise":
                images = DegradedSet(server, task, clean_paths, Path(directory))
                tune_task(server, images, args.flags.split(), args.rounds)


if __name__ == "__main__":
    main()
