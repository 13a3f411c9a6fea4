# The experiments of Li et al. 2024, at a size that two cores finish: make reduced
# A step of x-coreg costs three of the others', so it gets fewer. docs/experiments.md says how
# the networks' settings were chosen.
format: 1
name: reduced
datasets:
  brainweb:
    source: brainweb
    cases: [252, 36, 72]
    tuning_cases: 8
    training: {epochs: 20, batch: 1, learning_rate: 0.002, mirror: false, jitter_voxels: 2}
    rows:
      identity: {}
      syn:
        settings: {reg_iterations: [60, 40, 20]}
        tune: {flow_sigma: [12, 30], total_sigma: [0, 1]}
      ape:
        tune: {spacing_mm: [16, 28], bending: [1000, 10000]}
      voxelmorph: {settings: {bending: 10}}
      x-coreg: {settings: {bending: 8, epochs: 12}}
      gmm-coregnet: {settings: {dispersion: 5, epochs: 56, learning_rate: 0.0007}}
      joint: {}
      joint-labels: {}
  carotid:
    source: carotid
    cases: [160, 25, 45]
    shape: [32, 32, 16]
    tuning_cases: 8
    training: {epochs: 20, batch: 2, learning_rate: 0.001, bending: 20}
    rows:
      identity: {}
      syn:
        settings: {reg_iterations: [30]}
        tune: {flow_sigma: [4, 12], total_sigma: [0, 1]}
      ape:
        tune: {spacing_mm: [10, 16], bending: [20000, 60000]}
      voxelmorph: {settings: {bending: 30}}
      x-coreg: {settings: {bending: 8, epochs: 8}}
      gmm-coregnet: {}
      gmm-coregnet-no-dispersion: {method: gmm-coregnet, settings: {dispersion: 0}}
      gmm-coregnet-no-label: {method: gmm-coregnet, settings: {label: 0}}
      joint: {}
      joint-labels: {}
