"""The logit's Hessian, for a design of a few dense columns and any number of level dummies."""

import numpy as np
from scipy import sparse
from scipy.linalg import lu_factor, lu_solve
from scipy.sparse.linalg import LinearOperator, cg

from choicerank.service.scoring.engine.runtime import Array

_TOLERANCE = 1e-3  # of the gradient that a step leaves
_MAX_ITERATIONS = 50


class Curvature:
    """The sum over sets of the choices made times the covariance of the columns under p."""

    def __init__(
        self, dense: Array, dummies: sparse.csr_array, p: Array, choices: Array, offsets: Array
    ) -> None:
        self._dense, self._dummies, self._choices = dense, dummies, choices
        self._sizes = np.diff(offsets)
        self._expected = p * np.repeat(choices, self._sizes)
        self._set_means = sparse.csr_array((p, np.arange(len(p)), offsets))

    def matrix(self) -> Array:
        dense, dummies = self._dense, self._dummies
        mixed = self._covariance(dummies, dense)
        levels = sparse.csr_array(self._covariance(dummies, dummies)).toarray()
        return np.block([[self._covariance(dense, dense), mixed.T], [mixed, levels]])

    def solve(self, gradient: Array, ridge: Array) -> Array:
        """Newton's step by conjugate gradients, which never form the levels' square of the matrix.

        The dense columns' block and the levels' diagonal are the preconditioner.
        """
        if not len(gradient):
            return gradient
        dense, dummies, edge = self._dense, self._dummies, self._dense.shape[1]
        block = lu_factor(self._covariance(dense, dense) + np.diag(ridge[:edge]))
        level_means = self._set_means @ dummies
        diagonal = self._expected @ dummies - self._choices @ level_means.power(2)
        diagonal = np.maximum(diagonal, 0) + ridge[edge:]

        def times(step: Array) -> Array:
            utility = dense @ step[:edge] + dummies @ step[edge:]
            centred = self._expected * (utility - np.repeat(self._set_means @ utility, self._sizes))
            product: Array = np.concatenate([centred @ dense, centred @ dummies]) + ridge * step
            return product

        def precondition(residual: Array) -> Array:
            return np.concatenate([lu_solve(block, residual[:edge]), residual[edge:] / diagonal])

        hessian, inverse = (
            LinearOperator((len(gradient), len(gradient)), each, dtype=float)
            for each in (times, precondition)
        )
        step: Array = cg(hessian, gradient, rtol=_TOLERANCE, maxiter=_MAX_ITERATIONS, M=inverse)[0]
        return step

    def _covariance(
        self, left: Array | sparse.csr_array, right: Array | sparse.csr_array
    ) -> Array | sparse.csr_array:
        left_means, right_means = self._set_means @ left, self._set_means @ right
        products = left.T @ (right * self._expected[:, None])
        return products - left_means.T @ (right_means * self._choices[:, None])
