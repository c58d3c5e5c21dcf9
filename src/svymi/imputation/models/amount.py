"""A measurement, an amount or a long count: a latent normal whose mean and SD have predictors."""

from dataclasses import dataclass

import numpy as np

from svymi.arrays import Floats
from svymi.imputation.mixed.regression import NestedRegression
from svymi.imputation.mixed.rows import SortedRows
from svymi.imputation.models.heteroscedasticity import Heteroscedasticity
from svymi.imputation.models.scale import Scale


@dataclass
class Amount:
    scale: Scale
    regression: NestedRegression
    variance: Heteroscedasticity | None

    @property
    def coefficients(self) -> list[Floats]:
        """Those of the mean, and of the log SD if it varies."""
        return [part.coefficients for part in (self.regression, self.variance) if part]

    def update(
        self,
        by_leaf: SortedRows,
        leaf: int,
        values: Floats,
        rng: np.random.Generator,
        parent: Floats | None,
    ) -> None:
        regression, features, sds = (
            self.regression,
            by_leaf.features(leaf, leaf + 1),
            np.ones(len(values), dtype=np.float32),
        )
        cluster = by_leaf.cluster[by_leaf.starts[leaf] : by_leaf.starts[leaf + 1]]
        means = regression.fixed_part(features) + regression.random_part(cluster)
        if variance := self.variance:
            sds = variance.of_rows(own := features[variance.priors.features])
        errors = self.scale.latent(values, means, sds, rng).astype(np.float32) - means
        if variance:
            variance.update(own, errors / sds, rng)
            sds = variance.of_rows(own)
        factor = regression.rescale(errors / sds, rng, self.scale.parameters)
        self.scale.rescale(factor)
        rows = by_leaf.weighted(leaf, 1 / (sds * sds)) if variance else by_leaf.rows(leaf, leaf + 1)
        regression.update(rows, factor * errors, rng, parent, held=False)

    def draw(
        self, linear: Floats, widening: float, shift: float, rng: np.random.Generator
    ) -> Floats:
        """`linear` has the rows of `coefficients` times the predictors."""
        return self.scale.draw(linear[0], widening * self._sds(linear), shift, rng)

    def log_likelihood(self, linear: Floats, widening: float, values: Floats) -> Floats:
        return self.scale.log_likelihood(values, linear[0], widening * self._sds(linear))

    def _sds(self, linear: Floats) -> Floats:
        return self.variance.sds(linear[1]) if self.variance else np.ones(linear.shape[1])
