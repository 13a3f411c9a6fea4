# The demo: a simulated cohort, registered by our method and by ANTs.
format: 1
demo:
  subjects: 4
  spacing_mm: 2
  seed: 0
methods: [joint, syn]
