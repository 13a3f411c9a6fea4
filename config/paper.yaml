# The experiments of both papers, with their sizes and settings. For a GPU: make paper
format: 1
name: paper
threads: 2
datasets:
  brainweb:
    source: brainweb
    cases: [252, 36, 72]
    training:
      <<: &paper
        epochs: 500
        batch: 1
        optimiser: adam
        learning_rate: 0.0001
        schedule: constant
        patch_voxels: 192
        mirror: false
        label: 1
        bending: 100
      dispersion: 5
    rows:
      identity: {}
      syn:
        settings: {reg_iterations: [100, 70, 40]}
        tune: {flow_sigma: [3, 12, 30, 60], total_sigma: [0, 1, 3]}
      ape:
        tune: {spacing_mm: [16, 28, 40], bending: [100, 1000, 10000]}
      voxelmorph: &baseline
        tune: {bending: [10, 30, 100]}
      x-coreg: *baseline
      gmm-coregnet: {}
      pyramid-net: &pyramid
        settings: {epochs: 20, batch: 2, optimiser: muon, learning_rate: 0.004, schedule: trapezoid}
      joint: {}
      joint-labels: {}
  carotid:
    source: carotid
    cases: [160, 25, 45]
    shape: [128, 128, 32]
    training:
      <<: *paper
      dispersion: 2
    rows:
      identity: {}
      syn: &syn
        tune: {reg_iterations: [[30], [20, 30]], flow_sigma: [4, 12], total_sigma: [0, 1]}
      ape: &ape
        tune: {spacing_mm: [10, 16], bending: [2000, 6000, 20000, 60000]}
      voxelmorph: *baseline
      x-coreg: *baseline
      gmm-coregnet: {}
      gmm-coregnet-no-dispersion: {method: gmm-coregnet, settings: {dispersion: 0}}
      gmm-coregnet-no-label: {method: gmm-coregnet, settings: {label: 0}}
      pyramid-net: *pyramid
      joint: {}
      joint-labels: {}
  carotid-clinical:
    source: carotid-clinical
    cases: [160, 25, 45]
    shape: [128, 128, 32]
    training:
      <<: *paper
      dispersion: 2
      background: false
    segmentation: {epochs: 500, patch_voxels: 128}
    rows:
      identity: {}
      syn: *syn
      ape: *ape
      voxelmorph: *baseline
      gmm-coregnet: {}
      pyramid-net: *pyramid
      joint: {}
      joint-labels: {}
  bone-noise-0.1: &bone
    source: bone
    cases: [400, 100]
    noise: 0.1
    tuning_cases: 100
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
