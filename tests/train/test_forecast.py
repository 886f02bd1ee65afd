"""The time that a run has left."""

from d2fab.train.forecast import Forecast


def test_the_time_left_weighs_the_steps_counts_solves_apart_and_passes_over_the_first_slow_step():
    forecast = Forecast([2] * 53 + [6] * 50, seconds_per_solve=30)
    forecast.after_step(9)
    assert forecast.seconds_left(solves=8) == 0
    for seconds in (1, 1):
        forecast.after_step(seconds)
        forecast.after_solves(0, 0.1)
    assert forecast.seconds_left(solves=8) == 50 + 150 + 240
    forecast.after_solves(4, 40)
    assert forecast.seconds_left(solves=4) == 50 + 150 + 40
