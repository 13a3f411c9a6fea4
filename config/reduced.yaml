# The experiments of both papers, at a size that two cores finish: make reduced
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
      pyramid-net: {settings: {epochs: 6, learning_rate: 0.004}}
      pyramid-net-brief:
        method: pyramid-net
        settings: {epochs: 1, learning_rate: 0.004, taught_subjects: 8}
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
      pyramid-net: {settings: {epochs: 10, learning_rate: 0.004}}
      pyramid-net-brief:
        method: pyramid-net
        settings: {epochs: 1, learning_rate: 0.004, taught_subjects: 8, patch_voxels: 16}
      joint: {}
      joint-labels: {}
  carotid-clinical:
    source: carotid-clinical
    cases: [160, 25, 45]
    shape: [32, 32, 16]
    tuning_cases: 8
    training: {batch: 2}
    segmentation:
      width: 8
      token_width: 64
      mlp_width: 128
      input_dropout: 0
      cross_entropy: 1
      epochs: 10
      optimiser: muon
      learning_rate: 0.004
      schedule: trapezoid
    rows:
      identity: {}
      syn:
        settings: {reg_iterations: [30]}
        tune: {flow_sigma: [4, 12], total_sigma: [0, 1]}
      gmm-coregnet: {settings: {epochs: 20, bending: 20, background: false}}
      pyramid-net: {settings: {epochs: 5}}
      joint: {}
  bone-noise-0.1: &bone
    source: bone
    cases: [400, 100]
    noise: 0.1
    tuning_cases: 16
    prior: {spacing_mm: 8, levels: 1}
    rows:
      identity: {}
      prior-mean: {}
      mrf-fixed: {method: mrf, settings: {cost: ssd, weight: 0.1}}
      mrf-prior-fixed: {method: mrf-prior, settings: {cost: ssd, weight: 0.03}}
      mrf:
        settings: {cost: ssd}
        tune: {weight: [0.001, 0.01, 0.03, 0.1, 0.3, 1]}
      mrf-prior:
        settings: {cost: ssd}
        tune: &weights {weight: [0.001, 0.003, 0.01, 0.03, 0.1, 0.3]}
      mrf-prior-vector: {method: mrf-prior, settings: {cost: ssd, form: vector}, tune: *weights}
      joint-prior:
        settings: {cost: ssd}
        tune: {weight: [0.5, 1, 2, 8, 32, 128]}
  bone-noise-1: {<<: *bone, noise: 1}
  bone-noise-5: {<<: *bone, noise: 5}
  bone-corrupted: {<<: *bone, corrupted: true}
  t1-epi: &heads
    source: between
    sheet: t1-epi-cohort
    in_data: true
    template: sub-01
    tuning_cases: 3
    rows:
      identity: {}
      prior-mean: {}
      mrf:
        settings: {cost: ncc}
        tune: {weight: [0.1, 0.3, 1, 3]}
      mrf-prior:
        settings: {cost: ncc}
        tune: &weights-3d {weight: [0.03, 0.1, 0.3]}
      mrf-prior-vector: {method: mrf-prior, settings: {cost: ncc, form: vector}, tune: *weights-3d}
      joint: {}
      joint-prior:
        tune: {weight: [0.25, 1, 4, 16]}
  t1-epi-degraded: {<<: *heads, degrade: {voxels: 64, noise: 0.2}}
