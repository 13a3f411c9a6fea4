"""Build the CPU image with Buildah, and run a study in it with Apptainer.

COHORTREG_TEST_BASE names a local base image, for a machine that reaches no registry.
"""

import json
import os
import sys


def test_a_study_runs_in_the_image_on_scans_outside_its_folder(
    checkout, call, make_study, summary, tmp_path
):
    base = os.environ.get("COHORTREG_TEST_BASE")
    options = ["--pull-never", "--build-arg", f"BASE={base}"] if base else []
    archive, image = f"docker-archive:{tmp_path}/image.tar", tmp_path / "image"
    call("buildah", "bud", "--isolation", "chroot", *options, "--tag", archive, checkout / "envs")
    call("apptainer", "build", "--sandbox", image, archive)

    study = make_study(methods=["joint", "syn"], container=str(image))
    # Without its usual mounts, the container sees only the folders that the workflow names.
    hidden = os.environ | {"APPTAINER_NO_MOUNT": "tmp,bind-paths"}
    call(sys.executable, "-m", "cohortreg", "run", study, "--", "--sdm", "apptainer", env=hidden)
    assert len(summary(study)) == 6
    used = json.loads((study / "results/syn/s0/registration.json").read_text())["versions"]
    assert f"nibabel={used['nibabel']}\n" in (checkout / "envs/ants.yaml").read_text()
