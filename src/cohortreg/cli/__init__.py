"""The `cohortreg` command. Each subcommand imports what it needs, so that help is quick."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from cohortreg import layout, process
from cohortreg.cli.console import progress_bars, tell
from cohortreg.cpus import usable_threads
from cohortreg.errors import InputError, explain
from cohortreg.version import __version__

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

Threads = Annotated[int | None, Option(min=1, metavar="N", help="CPU threads.  [default: all]")]
LinearStage = Annotated[
    str, Option(metavar="none|rigid|affine", help="The stage before the deformation.")
]
Device = Annotated[str, Option(metavar="D", help="auto, cpu, cuda or cuda:N.")]
Assignments = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="One of the method's own settings; repeatable."),
]
LEARNED = "pyramid-net, gmm-coregnet, voxelmorph, x-coreg, joint-prior, mrf-prior, prior-mean"
Overwrite = Annotated[bool, Option("--overwrite", help="Replace earlier results.")]


def _show_version(asked: bool) -> None:
    if asked:
        print(f"cohortreg {__version__}")
        raise typer.Exit


def _named(argument: Path) -> Any:
    """`NAME=FILE` as a pair, unless a file is really called that."""
    name, equals, file = str(argument).partition("=")
    return (name, Path(file)) if equals and "/" not in name and not argument.exists() else argument


@app.callback()
def cohortreg(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Align the scans of each subject in a study.

    \b
    Examples:
      cohortreg register T1.nii.gz T2.nii.gz FLAIR.nii.gz -o aligned
      cohortreg init study --sheet subjects.csv && cohortreg run study
    """


@app.command()
def register(
    reference: Annotated[Path, Argument(help="The scan that stays still.")],
    moving: Annotated[list[Path], Argument(help="The subject's other scans; NAME=FILE names one.")],
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="Folder for the result.")],
    labels: Annotated[
        Path | None,
        Option(metavar="FILE", help="Labels of the reference, for the report and joint-labels."),
    ] = None,
    mask: Annotated[
        Path | None, Option(metavar="FILE", help="The voxels of the reference that count.")
    ] = None,
    method: Annotated[
        str,
        Option(
            metavar="NAME",
            help="joint, joint-labels, linear (no deformation), mrf, ape, syn, identity; "
            f"or with --model: {LEARNED}.",
        ),
    ] = "joint",
    model: Annotated[Path | None, Option(metavar="FILE", help="The file that fit wrote.")] = None,
    settings: Assignments = None,
    linear: LinearStage = "rigid",
    threads: Threads = None,
    device: Device = "auto",
    only_warps: Annotated[
        bool, Option("--only-warps", help="Write just the forward warps and registration.json.")
    ] = False,
    overwrite: Overwrite = False,
) -> None:
    """Align one subject's scans to its reference.

    For each moving file NAME.nii.gz, writes NAME_aligned, NAME_warp and NAME_inverse_warp; and
    once, registration.json and report.html. ANTs, SimpleITK and 3D Slicer apply the warps as they
    are.

    \b
    Examples:
      cohortreg register T1.nii.gz T2.nii.gz FLAIR.nii.gz -o aligned
      cohortreg register T1.nii.gz TOF.nii.gz -o aligned --mask neck.nii.gz --linear affine
      cohortreg register t1.nii T2=scan5.nii -o aligned --method gmm-coregnet --model model.npz
    """
    process.limit_threads(usable_threads(threads))
    from cohortreg.config.methods import OwnSettings, own_key
    from cohortreg.config.strict import parse_assignments
    from cohortreg.stages.register import register

    names: dict[str, Any] = {"method": method, "linear": linear, "device": device}
    if settings and own_key(method) not in OwnSettings.model_fields:
        raise InputError(f"--set: {method} has no settings; remove it, or name another --method")
    if settings:
        names[own_key(method)] = parse_assignments(settings)
    with progress_bars() as progress:
        result = register(
            reference,
            [_named(path) for path in moving],
            output,
            labels=labels,
            mask=mask,
            model=model,
            threads=threads,
            only_warps=only_warps,
            overwrite=overwrite,
            progress=progress,
            **names,
        )
    for note in result.record["notes"]:
        tell(f"note: {note}")
    print(f"{result.status}: {result.reason or 'aligned ' + ', '.join(result.names)}")
    print(f"Warps: {output}" if only_warps else f"Report: {output / layout.REPORT}")


@app.command()
def apply(
    result: Annotated[Path, Argument(help="A folder that register wrote.")],
    files: Annotated[
        list[Path], Argument(help="Images, label maps, or tables of points with columns x, y, z.")
    ],
    output: Annotated[
        Path, Option("--output", "-o", metavar="PATH", help="A folder, or a file for one input.")
    ],
    moving: Annotated[
        str | None, Option(metavar="NAME", help="Whose transform, if the result has several.")
    ] = None,
    inverse: Annotated[
        bool, Option("--inverse", help="Go from the reference to the moving scan.")
    ] = False,
    kind: Annotated[
        str, Option(metavar="auto|image|labels", help="Labels keep their ids; images interpolate.")
    ] = "auto",
    lps: Annotated[bool, Option("--lps", help="Points are in ITK's LPS mm, not RAS mm.")] = False,
    threads: Threads = None,
    overwrite: Overwrite = False,
) -> None:
    """Carry images, label maps or points through a result.

    \b
    Examples:
      cohortreg apply aligned lesions.nii.gz --moving FLAIR -o lesions_on_T1.nii.gz
      cohortreg apply aligned atlas.nii.gz landmarks.csv --moving T2 --inverse -o on_T2
    """
    process.limit_threads(usable_threads(threads))
    from cohortreg.stages.apply import apply_files

    names: dict[str, Any] = {"moving": moving, "kind": kind}
    with progress_bars() as progress:
        written = list(
            apply_files(
                result,
                files,
                output,
                inverse=inverse,
                points_in_lps=lps,
                threads=threads,
                overwrite=overwrite,
                progress=progress,
                **names,
            )
        )
    for path, taken_for in written:
        print(f"{path} ({taken_for})")


@app.command()
def fit(
    sheet: Annotated[
        Path, Argument(help="CSV, TSV or xlsx: subject, the contrasts, and labels or warp.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="MODEL", help="The file to write.")],
    method: Annotated[
        str, Option(metavar="NAME", help=f"{LEARNED}. gmm-coregnet and x-coreg need labels.")
    ] = "gmm-coregnet",
    reference: Annotated[
        str | None, Option(metavar="NAME", help="The contrast that stays still.  [default: first]")
    ] = None,
    epochs: Annotated[
        int | None, Option(min=1, metavar="N", help="A network's passes over the subjects.")
    ] = None,
    settings: Assignments = None,
    linear: LinearStage = "rigid",
    threads: Threads = None,
    device: Device = "auto",
    overwrite: Overwrite = False,
) -> None:
    """Learn a network or a deformation prior from a cohort, for register --model.

    Also writes MODEL_losses.png or MODEL_clusters.png. If training is stopped, the same command
    goes on where it was. --set takes the keys of a config's training, or of its prior.

    \b
    Examples:
      cohortreg fit subjects.csv --method pyramid-net -o model.npz
      cohortreg fit subjects.csv --method joint-prior -o prior.npz
      cohortreg fit subjects.csv -o model.npz --epochs 100 --set spacing_mm=2 --set bending=20
    """
    process.limit_threads(usable_threads(threads))
    from cohortreg.config.learning import PriorLearning, Training
    from cohortreg.config.methods import PRIORS
    from cohortreg.config.strict import parse_assignments
    from cohortreg.io.model import Model
    from cohortreg.stages.fit import fit

    kind = PriorLearning if method in PRIORS else Training
    training = parse_assignments(settings or []) | ({"epochs": epochs} if epochs else {})
    names: dict[str, Any] = {"method": method, "linear": linear, "device": device}
    with progress_bars() as progress:
        model = fit(
            sheet,
            output,
            reference=reference,
            threads=threads,
            overwrite=overwrite,
            progress=progress,
            **names,
            **kind.checked(training, "--set").model_dump(exclude_unset=True),
        )
    if not isinstance(model, Model):
        for name, fields, clusters in zip(
            model.contrasts, model.provenance["fields"], model.clusters, strict=True
        ):
            print(
                f"{name}: {fields} fields, {clusters[-1]} clusters on the finest lattice: {output}"
            )
        return
    print(f"Kept the weights of step {model.best_step} of {model.steps}: {output}")
    if model.undertrained:
        tell("note: the validation loss was still falling; more --epochs would help")


@app.command()
def init(
    folder: Annotated[Path, Argument(metavar="DIR", help="The study's folder.")],
    sheet: Annotated[
        Path | None, Option(metavar="FILE", help="CSV, TSV or xlsx: subject, then the contrasts.")
    ] = None,
    bids: Annotated[Path | None, Option(metavar="DIR", help="A BIDS data set.")] = None,
    demo: Annotated[bool, Option("--demo", help="A small simulated cohort.")] = False,
    overwrite: Overwrite = False,
) -> None:
    """Start a study: write config.yaml and subjects.tsv.

    Without a source, subjects.tsv is left for you to fill in.

    \b
    Examples:
      cohortreg init study --sheet subjects.xlsx
      cohortreg init study --bids rawdata
    """
    from cohortreg.stages.init import init_study

    for line in init_study(folder, sheet, bids, demo, overwrite):
        print(line)


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder that init wrote.")],
    flags: Annotated[
        list[str] | None, Argument(help="What follows -- is passed to Snakemake.")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Submit each subject as a SLURM job.")] = False,
) -> None:
    """Register every subject of a study, and write its report.

    Only what has changed is done again. Exits with 1 if any subject failed.

    \b
    Examples:
      cohortreg run study
      cohortreg run study -- --cores 4 --dry-run
      cohortreg run study --slurm -- --jobs 50
    """
    from cohortreg.stages.run import run_study

    raise typer.Exit(run_study(folder, flags or [], slurm))


def main() -> None:
    try:
        with process.tuned():
            app(prog_name="cohortreg")
    except Exception as error:
        if (message := explain(error)) is None:
            raise
        for line in message.splitlines():
            tell(f"error: {line}")
        sys.exit(1)
