import secrets
from pathlib import Path

import environ

_FILE = Path(__file__).resolve().parents[1] / "shop.sqlite3"

DATABASES = {"default": environ.Env().db("SHOP_DATABASE_URL", f"sqlite:///{_FILE}")}
DATABASES["default"]["CONN_MAX_AGE"] = 60
if "sqlite" in DATABASES["default"]["ENGINE"]:
    # Several processes write, so each transaction waits for the lock at its start.
    DATABASES["default"]["OPTIONS"] = {"transaction_mode": "IMMEDIATE", "timeout": 30}

INSTALLED_APPS = ["waypost.django", "shop"]
WAYPOST = {"FACTORY": "ConnectionFactory"}  # the address and the login are the environment's

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
ROOT_URLCONF = "shop.urls"
SECRET_KEY = secrets.token_urlsafe()  # the shop signs nothing
