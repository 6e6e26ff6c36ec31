"""The logit's Hessian, for a design of a few dense columns and any number of level dummies."""

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import LinearOperator, cg

from choicerank.service.scoring.engine.runtime import Array
from choicerank.training.objective import Slope

_TOLERANCE = 1e-2  # of the gradient that a step leaves
_MAX_ITERATIONS = 50


class Curvature:
    """The sum over sets of the choices made times the covariance of the columns under p."""

    def __init__(
        self, dense: Array, dummies: sparse.csr_array, slope: Slope, offsets: Array
    ) -> None:
        self._dense, self._dummies, self._sizes = dense, dummies, np.diff(offsets)
        self._expected, p = slope.expected, slope.probabilities
        self._choices = np.add.reduceat(self._expected, offsets[:-1])
        self._set_means = sparse.csr_array((p, np.arange(len(p)), offsets))

    def dense_block(self) -> Array:
        return np.asarray(self._covariance(self._dense, self._dense))

    def matrix(self) -> Array:
        dense, dummies = self._dense, self._dummies
        mixed = self._covariance(dummies, dense)
        levels = sparse.csr_array(self._covariance(dummies, dummies)).toarray()
        return np.block([[self.dense_block(), mixed.T], [mixed, levels]])

    def solve(
        self, gradient: Array, ridge: Array, moving: Array, block: Array
    ) -> tuple[Array, int]:
        """Newton's step in the `moving` weights by conjugate gradients, and their iterations.

        They never form the levels' square of the matrix. The preconditioner is the levels'
        diagonal, and `block`: a `dense_block` from here or from a point nearby.
        """
        dense, dummies, edge = self._dense, self._dummies, self._dense.shape[1]
        free = np.outer(moving[:edge], moving[:edge])
        factors = lu_factor(block * free + np.diag(ridge[:edge])) if edge else None
        level_means = self._set_means @ dummies
        diagonal = self._expected @ dummies - self._choices @ level_means.power(2)
        diagonal = np.maximum(diagonal, 0) + ridge[edge:]
        iterations = 0

        def times(step: Array) -> Array:
            nonlocal iterations
            iterations += 1
            utility = dense @ step[:edge].astype(dense.dtype) + dummies @ step[edge:]
            centred = self._expected * (utility - np.repeat(self._set_means @ utility, self._sizes))
            product = np.concatenate([centred.astype(dense.dtype) @ dense, centred @ dummies])
            moved: Array = (product + ridge * step) * moving
            return moved

        def precondition(residual: Array) -> Array:
            first = lu_solve(factors, residual[:edge]) if edge else residual[:0]
            return np.concatenate([first, residual[edge:] / diagonal])

        hessian, inverse = (
            LinearOperator((len(gradient), len(gradient)), each, dtype=float)
            for each in (times, precondition)
        )
        step, _ = cg(
            hessian, gradient * moving, rtol=_TOLERANCE, maxiter=_MAX_ITERATIONS, M=inverse
        )
        return step, iterations

    def _covariance(
        self, left: Array | sparse.csr_array, right: Array | sparse.csr_array
    ) -> Array | sparse.csr_array:
        left_means, right_means = self._set_means @ left, self._set_means @ right
        products = left.T @ (right * self._expected[:, None])
        return products - left_means.T @ (right_means * self._choices[:, None])
