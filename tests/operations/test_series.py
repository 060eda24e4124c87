"""Samples, their tiers, and the series that charts are drawn from."""

import pytest

from messaging.models import Reading, Sample
from messaging.operations.backlogs import Backlog
from messaging.operations.observe import series
from messaging.operations.observe.figures import Figures
from registry.definitions import Definition

pytestmark = pytest.mark.django_db

HOUR = 3_600_000
START = 500_000 * HOUR
ORDERS = Backlog(Definition("orders-uid", "queue", "orders", alert_depth=50))


def sample(seconds, **figures):
    series.save([Figures(ORDERS, **figures)], START + seconds * 1000)


def test_a_series_has_rates_carries_depth_on_and_shows_gaps():
    sample(0, ready=10, sent=10, oldest_ms=START)
    sample(10, ready=60, sent=110, acknowledged=50, oldest_ms=START)
    for seconds in (20, 30, 50):
        sample(seconds, ready=60, sent=110, acknowledged=50, oldest_ms=START)
    found = series.read(ORDERS.key, "15m", START + 50_000)
    assert found.depth[-7:] == [None, 10, 60, 60, 60, None, 60]
    assert found.in_rate[-6:] == [1, 10, 0, 0, None, 0]
    assert found.out_rate[-5] == 5
    assert found.age_ms[-1] == 50_000
    assert Reading.objects.get(key=ORDERS.key).alerting
    assert Sample.objects.filter(key=ORDERS.key, step_ms=10_000).count() == 3  # none while idle


def test_a_week_keeps_each_hours_peak_and_mean_rate():
    sample(0, ready=900, sent=900)
    sample(10, sent=1000, acknowledged=1000)
    series.forget_old(START + 6 * 24 * HOUR)
    assert set(Sample.objects.values_list("step_ms", flat=True)) == {HOUR}
    found = series.read(ORDERS.key, "1w", START + 6 * 24 * HOUR)
    assert (found.depth[24], found.in_rate[24]) == (900, 50)


def test_a_backlog_that_never_changes_stays_on_the_chart():
    for hour in range(6):
        sample(hour * 3600, ready=7, sent=7)
    sample(5 * 3600 + 1800, ready=7, sent=7)
    series.forget_old(START + 5 * HOUR + HOUR // 2)
    assert series.read(ORDERS.key, "15m", START + 5 * HOUR + HOUR // 2).depth[-1] == 7
