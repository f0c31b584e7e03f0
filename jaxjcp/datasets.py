"""The three data sets of Druilhet and Pommeret's paper."""

import numpy as np

_JUG_BRIDGE = """
    0.17 0.19 0.23 0.33 0.39 0.39 0.4 0.45 0.52 0.56 0.59 0.64 0.66 0.7 0.76 0.77 0.78 0.95
    0.97 1.02 1.12 1.24 1.59 1.74 2.92
"""
_REPAIR_TIMES = """
    0.2 0.3 0.5 0.5 0.5 0.5 0.6 0.6 0.7 0.7 0.7 0.8 0.8 1 1 1 1 1.1 1.3 1.5 1.5 1.5 1.5 2 2
    2.2 2.5 2.7 3 3 3.3 3.3 4 4 4.5 4.7 5 5.4 5.4 7 7.5 8.8 9 10.3 22 24.5
"""
_FIRST_AIRCRAFT = """
    413 14 58 37 100 65 9 169 447 184 36 201 118 34 31 18 18 67 57 62 7 22 34
"""
_SECOND_AIRCRAFT = "194 15 41 29 33 181"


def _numbers(text: str) -> np.ndarray:
    return np.array(text.split(), float)


def jug_bridge() -> np.ndarray:
    """25 runoff amounts at Jug Bridge, Maryland, analysed by Folks and Chhikara (1978, JRSS B 40).

    Druilhet and Pommeret's Table 1 has 24 of them. The missing 0.77 is from the series in Ang and
    Tang's *Probability Concepts in Engineering*, which has 0.30 where this has 0.33.
    """
    return _numbers(_JUG_BRIDGE)


def repair_times() -> np.ndarray:
    """46 active repair times, in hours, of an airborne communication transceiver.

    From Chhikara and Folks (1977, Technometrics 19). Druilhet and Pommeret's Table 3 prints 1.1
    twice; their results follow from these 46.
    """
    return _numbers(_REPAIR_TIMES)


def aircraft() -> tuple[np.ndarray, np.ndarray]:
    """Operating hours between air-conditioning failures in two aircraft: 23 and 6 values.

    From Proschan (1963, Technometrics 5), by way of Jørgensen (1980).
    """
    return _numbers(_FIRST_AIRCRAFT), _numbers(_SECOND_AIRCRAFT)
