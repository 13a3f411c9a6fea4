# One bad subject does not stop the rest, and a killed run can simply be started again.
keep-going: true
rerun-incomplete: true
scheduler: greedy
