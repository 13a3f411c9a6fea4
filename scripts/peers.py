"""Run an outside tool on one subject, and write its warps as `register --only-warps` does.

    python scripts/peers.py TOOL REFERENCE MOVING... -o DIR [--set KEY=VALUE]...

Run it in an environment of its own, with SimpleITK and the tool: itk-elastix, convexAdam or
fireants. `--set` takes the tool's own settings, as JSON. None of them gets a rigid stage.
"""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk


def as_warp(vectors: np.ndarray, reference: sitk.Image) -> sitk.Image:
    """From (z, y, x, d) displacements in LPS mm."""
    warp = sitk.GetImageFromArray(vectors.astype(np.float64), isVector=True)
    warp.CopyInformation(reference)
    return warp


def on_grid(file: Path, reference: sitk.Image) -> np.ndarray:
    return sitk.GetArrayFromImage(sitk.Resample(sitk.ReadImage(file, sitk.sitkFloat32), reference))


def run_elastix(fixed, moving, kind: str, settings: dict) -> np.ndarray:
    """Its own default map, with three levels of 500 iterations and control points 16 mm apart."""
    import itk

    parameters = itk.ParameterObject.New()
    stage = parameters.GetDefaultParameterMap(kind, 3, 16.0)
    settings = {"MaximumNumberOfIterations": 500, "WriteResultImage": "false"} | settings
    for key, value in settings.items():
        stage[key] = [str(x) for x in np.atleast_1d(value)]
    parameters.AddParameterMap(stage)
    _, fitted = itk.elastix_registration_method(fixed, moving, parameter_object=parameters)
    with tempfile.TemporaryDirectory() as scratch:
        field = itk.transformix_deformation_field(moving, fitted, output_directory=scratch)
    return itk.array_from_image(field)


def elastix(reference: Path, moving: list[Path], settings: dict):
    import itk

    fixed, grid = itk.imread(reference, itk.F), sitk.ReadImage(reference)
    for file in moving:
        yield as_warp(run_elastix(fixed, itk.imread(file, itk.F), "bspline", settings), grid)


def elastix_groupwise(reference: Path, moving: list[Path], settings: dict):
    """All scans meet in a mean space; the way there from the reference is then inverted."""
    import itk

    grid = sitk.ReadImage(reference)
    scans = np.stack([on_grid(file, grid) for file in (reference, *moving)])
    stack = itk.image_from_array(scans, ttype=itk.Image[itk.F, scans.ndim])
    stack.SetSpacing([*grid.GetSpacing(), 1])
    shrink = [factor for level in (4, 2, 1) for factor in (*[level] * grid.GetDimension(), 0)]
    own = {
        "Metric": "PCAMetric2",
        "ImagePyramidSchedule": shrink,
        "MovingImageDerivativeScales": [*[1] * grid.GetDimension(), 0],
        "BSplineInterpolationOrder": 1,
        "SubtractMean": "true",
    }
    fields = run_elastix(stack, stack, "groupwise", own | settings)[..., :-1]
    direction = np.reshape(grid.GetDirection(), (grid.GetDimension(), -1))
    to_reference, *to_moving = (as_warp(field @ direction.T, grid) for field in fields)
    to_mean = sitk.InvertDisplacementField(to_reference, 50, 0.01, 1e-4, False)
    start = sitk.DisplacementFieldTransform(to_mean)
    geometry = grid.GetSize(), grid.GetOrigin(), grid.GetSpacing(), grid.GetDirection()
    for warp in to_moving:
        total = sitk.CompositeTransform([sitk.DisplacementFieldTransform(warp), start])
        yield sitk.TransformToDisplacementField(total, sitk.sitkVectorFloat64, *geometry)


def convex_adam(reference: Path, moving: list[Path], settings: dict):
    import torch
    from convexAdam.convex_adam_MIND import convex_adam_pt

    grid = sitk.ReadImage(reference)
    fixed = torch.from_numpy(on_grid(reference, grid))
    to_mm = np.reshape(grid.GetDirection(), (3, 3)) * grid.GetSpacing()
    for file in moving:
        scan = torch.from_numpy(on_grid(file, grid))
        voxels = convex_adam_pt(fixed, scan, dtype=torch.float32, **settings)
        yield as_warp(voxels[..., ::-1] @ to_mm.T, grid)


def fireants(reference: Path, moving: list[Path], settings: dict):
    from fireants.io.image import BatchedImages, Image
    from fireants.registration.greedy import GreedyRegistration

    def load(file: Path) -> BatchedImages:
        scaled = sitk.RescaleIntensity(sitk.ReadImage(file, sitk.sitkFloat32), 0, 1)
        return BatchedImages([Image(scaled, device="cpu")])

    settings = {"scales": [4, 2, 1], "iterations": [100, 50, 20], "progress_bar": False} | settings
    for file in moving:
        solver = GreedyRegistration(
            fixed_images=load(reference), moving_images=load(file), **settings
        )
        solver.optimize()
        with tempfile.TemporaryDirectory() as scratch:
            solver.save_as_ants_transforms(f"{scratch}/warp.nii")
            yield sitk.ReadImage(f"{scratch}/warp.nii")


TOOLS = {tool.__name__: tool for tool in (elastix, elastix_groupwise, convex_adam, fireants)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=TOOLS)
    parser.add_argument("reference", type=Path)
    parser.add_argument("moving", type=Path, nargs="+")
    parser.add_argument("-o", dest="output", type=Path, required=True)
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE")
    given = parser.parse_args()
    settings = {key: json.loads(value) for key, value in (x.split("=", 1) for x in given.set)}
    given.output.mkdir(parents=True, exist_ok=True)
    warps = TOOLS[given.tool](given.reference, given.moving, settings)
    for file, warp in zip(given.moving, warps, strict=True):
        target = given.output / f"{file.name.split('.')[0]}_warp.nii.gz"
        sitk.WriteImage(sitk.Cast(warp, sitk.sitkVectorFloat32), target)


if __name__ == "__main__":
    main()
