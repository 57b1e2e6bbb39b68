"""The sandwich covariance of a state-space fit (see `numerics.autoregression`)."""

import numpy as np

from freerun.arrays import Array, Mask
from freerun.linear.subspace.search import Found
from freerun.numerics.autoregression import Autoregression, Colouring, fit_autoregression
from freerun.numerics.dense import invert_information

COMPARED = 65_536  # samples of each run over which the outputs' errors are compared


def covariance(found: Found, white: bool) -> tuple[Array, Mask]:
    """Of theta, and which of its free entries the data do not determine."""
    problem, free = found.problem, found.problem.free
    colours = [fit_autoregression(errors, np.inf if white else None) for errors in found.errors]
    shocks = _shock_covariance(found, colours)
    filling = np.zeros((problem.size,) * 2)
    for run, slots in enumerate(problem.slots):
        used = slots[free[slots]]
        products = _coloured_products(found, run, colours).reshape((len(colours), len(used)) * 2)
        filling[np.ix_(used, used)] += np.einsum("aibj,ab->ij", products, shocks)
    bread, lost = np.zeros_like(filling), np.zeros(problem.size, dtype=np.bool_)
    bread[np.ix_(free, free)], lost[free] = invert_information(
        found.local.hessian[np.ix_(free, free)]
    )
    return bread @ filling @ bread * problem.count / max(problem.count - free.sum(), 1), lost


def _coloured_products(found: Found, run: int, colours: list[Autoregression]) -> Array:
    """Of all outputs' Jacobians side by side, each through the colour of its errors."""
    problem = found.problem
    design = problem.design(found.theta, run)
    maps = np.ascontiguousarray(design[:, problem.free[problem.slots[run]]].transpose(0, 2, 1))
    outputs, used, size = maps.shape
    filters = [Colouring(colour.polynomial, size) for colour in colours]
    products = np.zeros((outputs * size,) * 2)
    for start, rows, _ in problem.blocks(found.theta, run, design):
        joint = np.zeros((len(rows), outputs, size))
        for o, y in enumerate(problem.records.runs[run].outputs):
            present = y.weight[start : start + len(rows)] > 0 if len(y.weight) else slice(None)
            jacobian = rows[present, :used] @ maps[o]
            joint[present, o] = filters[o].apply(jacobian) if colours[o].order else jacobian
        flat = joint.reshape(len(rows), -1)
        products += flat.T @ flat
    tails = [each.tail() for each in filters]
    flat = np.zeros((max(map(len, tails)), outputs * size))
    for o, tail in enumerate(tails):
        flat[: len(tail), o * size : (o + 1) * size] = tail
    return products + flat.T @ flat


def _shock_covariance(found: Found, colours: list[Autoregression]) -> Array:
    """Of the outputs' innovations, each times the weight that the cost gives it."""
    products = np.zeros((len(colours),) * 2)
    for index, run in enumerate(found.problem.records.runs):
        head = run.head(COMPARED)
        shocks = np.zeros((len(colours), head.stamps.size))
        for o, (y, colour) in enumerate(zip(head.outputs, colours, strict=True)):
            if y.count > colour.order:
                left = np.convolve(found.errors[o][index][: y.count], colour.polynomial, "valid")
                shocks[o, np.flatnonzero(y.weights())[colour.order :]] = left
        products += shocks @ shocks.T
    sizes = np.sqrt([colour.variance for colour in colours]) * found.local.weights
    scale = sizes / np.sqrt(products.diagonal() + 1e-300)
    return products * scale * scale[:, None]
