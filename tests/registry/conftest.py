"""The registry alone, in this process, on a real database and with nothing plugged into it."""

import pytest
from django.contrib.auth.models import User

from registry import auth, first_start, hooks
from registry.models import Grant
from tests.support.naming import unique


@pytest.fixture
def registry(db, monkeypatch):
    for name, value in vars(hooks).items():
        if isinstance(value, list):
            monkeypatch.setattr(hooks, name, [])
    first_start.furnish("admin-password")


@pytest.fixture
def admin(registry):
    return auth.principal_of_user(User.objects.get(username="admin"))


@pytest.fixture
def holder(registry):
    """`holder({"orders.>": "send consume"})` is the principal of a new user with those grants."""

    def make(grants):
        user = User.objects.create_user(unique("u"), password="a-password")
        for pattern, rights in grants.items():
            Grant.objects.create(user=user, pattern=pattern, rights=rights.split())
        return auth.principal_of_user(user)

    return make
