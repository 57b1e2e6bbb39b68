"""Two Runge-Kutta pairs of orders 5 and 4, each with seven stages of which the last is the result.

Row i of a tableau holds stage i's weights and then its time. The last row weighs the error.
"""

import numpy as np

from freerun.arrays import Array

ORDER, STAGES = 5, 7
ROW = STAGES + 1
DIAGONAL = 0.26

# Dormand and Prince (1980).
_EXPLICIT = (
    (),
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    (5179 / 57600, 0, 7571 / 16695, 393 / 640, -92097 / 339200, 187 / 2100, 1 / 40),
)
# Kvaerno (2004): L-stable, and its sixth stage is the result of order 4.
_IMPLICIT = (
    (),
    (DIAGONAL,),
    (0.13, 0.84033320996790809),
    (0.22371961478320505, 0.47675532319799699, -0.06470895363112615),
    (0.16648564323248321, 0.10450018841591720, 0.03631482272098715, -0.13090704451073998),
    (0.13855640231268224, 0, -0.04245337201752043, 0.02446657898003141, 0.61943039072480676),
    (
        0.13659751177640291,
        0,
        -0.05496908796538376,
        -0.04118626728321046,
        0.62993304899016403,
        0.06962479448202728,
    ),
)


def _tableau(rows: tuple[tuple[float, ...], ...], diagonal: float) -> Array:
    tableau = np.zeros((ROW, ROW))
    for stage, weights in enumerate(rows):
        tableau[stage, : len(weights)] = weights
    tableau[range(1, STAGES), range(1, STAGES)] = diagonal
    tableau[:, STAGES] = tableau.sum(axis=1)
    tableau[STAGES - 2 : STAGES, STAGES] = 1.0
    tableau[STAGES] = tableau[STAGES - 1] - tableau[len(rows) - 1 if diagonal == 0 else STAGES - 2]
    return tableau


TABLEAUS = np.array([_tableau(_EXPLICIT, 0.0), _tableau(_IMPLICIT, DIAGONAL)])
