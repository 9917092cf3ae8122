"""The `mia` command. Its imports are lazy, so that `--help` is instant."""

import argparse
import os
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

from mia.errors import InputError
lazy from mia.results.verify import list_differences
lazy from mia.study.levels import parse_levels
lazy from mia.study.loader import parse_options
lazy from mia.study.user_attacks import AttackFunction, parse_user_attacks
lazy from mia.workflow.cleanup import clean_work_directory, describe_work_directory
lazy from mia.workflow.estimate import describe_plan
lazy from mia.workflow.launch import launch_snakemake
lazy from mia.workflow.outputs import publish_audit, publish_overview, publish_report
lazy from mia.workflow.publish import list_invalid_notes

# The keys of `snakemake --config` that `mia run` and `mia plan` share, with metavar and help.
STUDY_OPTIONS = {
    "data": ("PATH", "a local copy of the study's data"),
    "setup": ("NAME", "run only this setup of the study"),
    "max_train_size": ("N", "omit the training sizes above N"),
    "max_models": ("N", "limit every bank to N models"),
    "targets": ("N", "attack N target models"),
    "seed": ("N", "another seed"),
    "device": ("KIND", "auto, cpu or cuda"),
    "precision": ("TYPE", "float32 or bfloat16"),
}


def run_study(args: argparse.Namespace) -> None:
    """Train, score and report a study."""
    config = _build_config(args) | ({"overwrite": "true"} if args.overwrite else {})
    launch_snakemake(config, args.cores, args.snakemake_arguments, slurm=args.slurm)


def plan_study(args: argparse.Namespace) -> None:
    """List the models that a study needs, and estimate its time and disk space."""
    for line in describe_plan(parse_options(_build_config(args)), args.cores):
        print(line, flush=True)


def audit_runs(args: argparse.Namespace) -> int:
    """Score your own runs under the paper's and the code's choices. Trains nothing."""
    publish_audit(
        args.path,
        args.out,
        overwrite=args.overwrite,
        distilled=args.distilled,
        target=args.target,
        alphas=parse_levels(args.alpha, "--alpha"),
        fprs=parse_levels(args.fpr, "--fpr"),
        attacks=_parse_attacks(args.attack),
    )
    return _check_validity([args.out])


def render_report(args: argparse.Namespace) -> int:
    """Render a result directory again, or the page that compares its subdirectories."""
    directory = args.directory
    if not (directory / "results.json").exists() and any(directory.glob("*/results.json")):
        return _check_validity(publish_overview(directory, overwrite=args.overwrite))
    publish_report(directory, overwrite=args.overwrite)
    return _check_validity([directory])


def verify_results(args: argparse.Namespace) -> int:
    """Exit with 0 if two result directories agree, and with 1 if they do not."""
    lines = list_differences(args.first, args.second)
    print("\n".join(lines) or "The two agree.")
    return int(bool(lines))


def list_work(_: argparse.Namespace) -> None:
    """List the content of the work directory, and the studies that use it."""
    print("\n".join(describe_work_directory()))


def clean_work(args: argparse.Namespace) -> None:
    """Remove the banks that no study uses from the work directory."""
    print(clean_work_directory(args.studies))


def _check_validity(directories: Iterable[Path]) -> int:
    """Return the exit status: 1 if the results in any of `directories` are invalid."""
    invalid_directories = list(filter(list_invalid_notes, directories))
    for directory in invalid_directories:
        print(f"Error: The results in {directory} are invalid.", file=sys.stderr)
    return int(bool(invalid_directories))


def _build_config(args: argparse.Namespace) -> dict[str, Any]:
    keys = ("study", "out", *STUDY_OPTIONS)
    return {key: value for key in keys if (value := vars(args).get(key)) is not None}


def _parse_attacks(arguments: Iterable[str]) -> dict[str, AttackFunction]:
    attacks: dict[str, str] = {}
    for argument in arguments:
        name, separator, function = argument.partition("=")
        if not separator:
            raise InputError(f"--attack: expected NAME=module:function, but got {argument!r}.")
        if attacks.setdefault(name, function) != function:
            raise InputError(f"--attack: {attacks[name]} and {function} have one name, {name!r}.")
    return parse_user_attacks(attacks, "--attack")


def _parse_core_count(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError("expected a positive integer or 'all'")
    return None if text == "all" else int(text)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="mia",
        description="Check 'Enhanced Membership Inference Attacks' (Ye et al., 2022) against its "
        "code. Start with: mia run quick",
    )
    subparsers = parser.add_subparsers(metavar="COMMAND", required=True)

    def add_command(name: str, handler: Callable[..., int | None]) -> argparse.ArgumentParser:
        command = subparsers.add_parser(name, help=handler.__doc__, description=handler.__doc__)
        command.set_defaults(handler=handler)
        return command

    run, plan = add_command("run", run_study), add_command("plan", plan_study)
    for command in (run, plan):
        command.add_argument("study", nargs="?", help="a built-in study's name, or a study file")
        command.add_argument("--cores", type=_parse_core_count, metavar="N", help="default: all")
        for key, (metavar, text) in STUDY_OPTIONS.items():
            command.add_argument(f"--{key.replace('_', '-')}", metavar=metavar, help=text)
    run.add_argument("--out", metavar="DIR", help="default: results/STUDY")
    run.add_argument("--slurm", action="store_true", help="submit the jobs to Slurm")
    run.epilog = "Arguments after -- go to Snakemake."
    audit = add_command("audit", audit_runs)
    audit.add_argument("path", type=Path, help="a directory of runs, a stored bank, .npz or CSV")
    audit.add_argument("--distilled", type=Path, metavar="PATH", help="runs for Attack D")
    text = "a model to attack with the others, or 'all'; repeatable"
    audit.add_argument("--target", action="append", metavar="MODEL", help=text)
    for name, text in (("alpha", "FPR and TPR at this alpha"), ("fpr", "TPR at this FPR")):
        text = f"also report the {text}; repeatable"
        audit.add_argument(f"--{name}", action="append", metavar="LEVEL", help=text)
    metavar, text = "NAME=MODULE:FUNCTION", "also run your own attack; repeatable"
    audit.add_argument("--attack", action="append", default=[], metavar=metavar, help=text)
    audit.add_argument("--out", type=Path, metavar="DIR", required=True, help="result directory")
    report = add_command("report", render_report)
    report.add_argument("directory", type=Path, metavar="DIR")
    for command in (run, audit, report):
        text = "replace another study's or audit's results, and edited files"
        command.add_argument("--overwrite", action="store_true", help=text)
    verify = add_command("verify", verify_results)
    verify.add_argument("first", type=Path, metavar="DIR_A")
    verify.add_argument("second", type=Path, metavar="DIR_B")
    add_command("work", list_work)
    clean = add_command("clean", clean_work)
    clean.add_argument("studies", nargs="*", metavar="STUDY", help="names or files to forget first")
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    """Return the exit status. Bad input gives 2, as a bad argument does."""
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    has_separator = arguments[:1] == ["run"] and "--" in arguments
    index = arguments.index("--") if has_separator else len(arguments)
    namespace = argparse.Namespace(snakemake_arguments=arguments[index + 1 :])
    args = _build_parser().parse_args(arguments[:index], namespace)
    try:
        return args.handler(args) or 0
    except BrokenPipeError:
        # The reader has exited, as with `| head`. Python would raise again when it flushes stdout.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (InputError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
