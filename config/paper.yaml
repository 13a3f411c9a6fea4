# The experiments of Li et al. 2024, with their sizes and settings. For a GPU: make paper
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
      syn:
        tune: {reg_iterations: [[30], [20, 30]], flow_sigma: [4, 12], total_sigma: [0, 1]}
      ape:
        tune: {spacing_mm: [10, 16], bending: [2000, 6000, 20000, 60000]}
      voxelmorph: *baseline
      x-coreg: *baseline
      gmm-coregnet: {}
      gmm-coregnet-no-dispersion: {method: gmm-coregnet, settings: {dispersion: 0}}
      gmm-coregnet-no-label: {method: gmm-coregnet, settings: {label: 0}}
      joint: {}
      joint-labels: {}
