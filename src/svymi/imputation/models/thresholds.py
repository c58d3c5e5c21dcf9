"""Drawing the cut points of a latent scale."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from svymi.arrays import Floats, Ints

PROPOSAL_DF = 40


@dataclass(frozen=True)
class ThresholdPosterior:
    """log p(c) = −cᵀAc/2 + bᵀc + Σ nₖ log(cₖ₊₁ − cₖ), where A is tridiagonal."""

    diagonal: Floats
    beside: Floats
    linear: Floats
    counts: Ints

    def log_density(self, cuts: Floats) -> float:
        gaps = cuts[1:] - cuts[:-1]
        if gaps.min() <= 0:
            return -np.inf
        quadratic = self.diagonal @ cuts**2 / 2 + self.beside @ (cuts[1:] * cuts[:-1])
        return float(self.linear @ cuts - quadratic + self.counts @ np.log(gaps))

    def mode(self, cuts: Floats) -> tuple[Floats, Floats]:
        """The mode by Newton's method, and the upper Cholesky factor of the curvature there."""
        matrix = np.diag(self.diagonal) + np.diag(self.beside, 1) + np.diag(self.beside, -1)
        differences = np.diff(np.eye(len(cuts)), axis=0)
        for _ in range(100):
            gaps = differences @ cuts
            gradient = self.linear - matrix @ cuts + (self.counts / gaps) @ differences
            curvature = matrix + (differences.T * (self.counts / gaps**2)) @ differences
            root, step, _ = lapack.dposv(curvature, gradient)
            cuts = cuts + step / max(1, 2 * np.max(-(differences @ step) / gaps))
            if gradient @ step < 1e-2:
                break
        return cuts, np.triu(root)

    def step(self, current: Floats, rng: np.random.Generator) -> Floats:
        """An independence Metropolis step.

        The proposal's t tails keep a far start from sticking.
        """
        mode, root = self.mode(current)

        def log_weight(cuts: Floats) -> float:
            distance = np.sum((root @ (cuts - mode)) ** 2)
            return self.log_density(cuts) + (PROPOSAL_DF + len(cuts)) / 2 * np.log1p(
                distance / PROPOSAL_DF
            )

        noise = rng.standard_normal(len(mode)) * np.sqrt(PROPOSAL_DF / rng.chisquare(PROPOSAL_DF))
        proposal = mode + lapack.dtrtrs(root, noise)[0]
        return (
            proposal if log_weight(proposal) - log_weight(current) > -rng.exponential() else current
        )
