"""Markov random fields, and the deformation priors of Glocker et al. 2009. It sees no images."""
