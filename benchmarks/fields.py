"""Twenty functions from other fields: odd sizes, narrow rows, one huge row, float64 and transposed arguments."""

from benchmarks import functions
from benchmarks.arrays import Random, make_arrays, normal, uniform
from benchmarks.functions import Function, race_function
from benchmarks.programs import fields as programs
from benchmarks.suite import Suite

ENGINES = functions.ENGINES
_F64 = "float64"


def _cases() -> list[tuple[Function, list[Random]]]:
    def options(count: int, dtype: str) -> list[Random]:
        return [uniform(*span, count, dtype=dtype) for span in ((10, 50), (10, 50), (0.25, 5))]

    def gradients(rows: int, columns: int) -> list[Random]:
        return [normal(rows, columns), normal(rows, columns), normal(columns)]

    return [
        (programs.black_scholes, options(1_000_003, _F64)),
        (programs.black_scholes, options(10_007, "float32")),
        (programs.annual_volatility, [uniform(90, 110, 2521, 503, dtype=_F64)]),
        (programs.bond_duration, [uniform(1, 5, 100_003, 41), uniform(0, 0.1, 100_003), uniform(0, 20, 41)]),
        (programs.unit_vectors, [normal(1_000_003, 3)]),
        (programs.unit_vectors, [normal(10_007, 3, dtype=_F64)]),
        (programs.triangle_normals, [normal(200_003, 3)] * 3),
        (programs.haversine, [uniform(-1.2, 1.2, 300_007, dtype=_F64)] * 4),
        (programs.nearest_centre, [normal(20_011, 3, dtype=_F64), normal(37, 3, dtype=_F64)]),
        (programs.gravity, [normal(1021, 3), uniform(0.5, 2, 1021)]),
        (programs.heat_step, [normal(1023, 1025)]),
        (programs.heat_step, [normal(301, 257, dtype=_F64).transposed()]),
        (programs.periodic_wave_step, [normal(97, 101, 103, dtype=_F64)] * 2),
        (programs.huber_loss, [normal(1, 10_000_019)] * 2),
        (programs.logistic_loss, [normal(1001, 999), uniform(0, 1, 1001, 999)]),
        (programs.logistic_loss, [normal(300_007, 3), uniform(0, 1, 300_007, 3)]),
        (programs.lstm_gates, [normal(129, 4 * 650), normal(129, 650)]),
        (programs.gru_cell, [normal(33, 200), normal(33, 250), *(uniform(-0.1, 0.1, n, 750) for n in (200, 250))]),
        (programs.layer_norm_backward, gradients(4099, 1000)),
        (programs.layer_norm_backward, gradients(127, 384)),
        (programs.batch_norm_backward, [normal(16, 48, 55, 55), normal(16, 48, 55, 55), normal(48)]),
        (programs.skew_and_kurtosis, [uniform(0, 1, 500_009, 3, dtype=_F64)]),
        (programs.skew_and_kurtosis, [uniform(0, 1, 5003, 301).transposed()]),
        (programs.importance_weights, [normal(1, 4_000_037)]),
        (programs.luminance, [uniform(0, 1, 719, 1279, 3)]),
        (programs.sobel_edges, [uniform(0, 0.3, 1080, 1920)]),
        (programs.sobel_edges, [uniform(0, 0.3, 481, 641).transposed()]),
    ]


def run(suite: Suite) -> None:
    rows = []
    for function, arguments in _cases():
        if suite.wants(case := f"{function.__name__} {arguments[0]}"):
            rows.append(race_function(suite, case, function, make_arrays(*arguments))[0])
    suite.show("Functions from other fields", rows)
