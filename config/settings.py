"""Django settings. Operators change them through WAYPOST_* variables: see docs/configuration.md."""

import warnings
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import django_stubs_ext
import environ

from config import redis_urls
from config.environment import Environment
from config.sign_on import SignOn

django_stubs_ext.monkeypatch()  # lets ModelForm[...] and ModelAdmin[...] be written at run time

_env = Environment.read()

WAYPOST_DATA_DIR = _env.data_dir
WAYPOST_HOST = _env.host
WAYPOST_ADVERTISED_HOST = _env.advertised_host
WAYPOST_HTTP_PORT = _env.http_port
WAYPOST_OPENWIRE_PORT = _env.openwire_port
WAYPOST_STOMP_PORT = _env.stomp_port
WAYPOST_AMQP_PORT = _env.amqp_port
WAYPOST_REDIS_URL = _env.redis_url
WAYPOST_SHARDS = (_redis := redis_urls.read(WAYPOST_REDIS_URL)).shards
WAYPOST_SPOOL_URL = _env.spool_url
SPOOL_POLICY: dict[str, Any] = {}  # fields of messaging.model.spooling.SpoolPolicy, for tests
WAYPOST_EMBEDDED = _env.embedded
WAYPOST_ALLOW_WEAK_DURABILITY = _env.allow_weak_durability
WAYPOST_ANONYMOUS_ROLE = _env.anonymous_role
WAYPOST_ACCEPT_EMPTY_STORE = _env.accept_empty_store
WAYPOST_ALLOWED_ORIGINS = _env.allowed_origins
WAYPOST_MAX_MESSAGE_BYTES = _env.max_message_bytes
WAYPOST_MAX_CONNECTIONS = _env.max_connections
WAYPOST_CRON_TIME_ZONE = _env.cron_time_zone
# Fields of messaging.model.timeline.TimelineLimits.
TIMELINE = {"max_age_ms": _env.timeline_max_age_ms, "max_bytes": _env.timeline_max_bytes}
WAYPOST_PROXIES = _env.proxies
WAYPOST_TLS = bool(_env.tls_cert)
WAYPOST_PUBLIC_URL = _env.public_url

_sign_on = SignOn.read()
WAYPOST_OIDC, WAYPOST_LDAP = _sign_on.oidc, _sign_on.ldap
WAYPOST_SIGN_ON_RECHECK_SECONDS = _sign_on.recheck_seconds

# A wheel carries templates/ and static/ inside this package; a checkout has them beside it.
_package = Path(__file__).resolve().parent
BASE_DIR = _package if (_package / "templates").is_dir() else _package.parent

DEBUG = _env.debug
SECRET_KEY = _env.secret_key()
# Any Host is accepted unless the operator lists some: every page needs a login, and an address
# built from the header goes only to the caller who sent it.
ALLOWED_HOSTS = list(_env.allowed_hosts) or ["*"]

INSTALLED_APPS = [
    "config",
    "registry",
    "messaging",
    "console",
    "config.admin_app.OperatorAdmin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.humanize",
    "django.contrib.messages",
    "django.contrib.sessions",
    "django.contrib.staticfiles",
    "django_htmx",
    "drf_spectacular",
    "drf_spectacular_sidecar",
    "rest_framework",
]

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "whitenoise.middleware.WhiteNoiseMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "registry.signon.sessions.middleware",
    "console.middleware.LoginRequired",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "django_htmx.middleware.HtmxMiddleware",
    "console.middleware.ConsoleMiddleware",
]

ROOT_URLCONF = "config.urls"
ASGI_APPLICATION = "config.asgi.application"

TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "DIRS": [BASE_DIR / "templates"],
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ],
        },
    },
]

_database: dict[str, Any]
if _env.database_url:
    _database = environ.Env.db_url_config(_env.database_url)
    _database["ENGINE"] = "config.postgres"
    _database["CONN_HEALTH_CHECKS"] = True
    # A pooler such as PgBouncer gives each transaction another session, so nothing may be kept in
    # one. Prepared statements are off already.
    _database["DISABLE_SERVER_SIDE_CURSORS"] = True
    _options = _database["OPTIONS"] = {"connect_timeout": 5, **_database.get("OPTIONS", {})}
    if "sslrootcert" in _options:  # libpq would otherwise fall back to no TLS at all
        _options.setdefault("sslmode", "verify-full")
else:
    _database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": _env.sqlite_file,
        "OPTIONS": {
            # Without fullfsync, a commit on macOS gets no further than the drive's cache.
            "init_command": "PRAGMA fullfsync=ON; PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL",
            # A deferred transaction that turns into a writer fails at once instead of waiting.
            "transaction_mode": "IMMEDIATE",
            "timeout": 30,
        },
    }
DATABASES = {"default": _database}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

AUTHENTICATION_BACKENDS = ["registry.auth.Backend"]
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
]
LOGIN_URL = "/login/"
LOGIN_REDIRECT_URL = "/"
LOGOUT_REDIRECT_URL = LOGIN_URL
SESSION_COOKIE_NAME = "waypost_session"  # browsers share cookies between the ports of one host

if _env.public_url:
    _public = urlsplit(_env.public_url)
    CSRF_TRUSTED_ORIGINS = [f"{_public.scheme}://{_public.netloc}"]
if WAYPOST_TLS or _env.public_url.startswith("https:"):
    SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = SECURE_SSL_REDIRECT = True
    SECURE_REDIRECT_EXEMPT = ["^healthz$", "^readyz$"]
    SECURE_HSTS_SECONDS = 30 * 24 * 3600
# HSTS for subdomains, and preloading, would bind hosts that are not the broker's.
SILENCED_SYSTEM_CHECKS = ["security.W005", "security.W021"]

# Room for the largest message in Base64 or percent-encoding. config/http_server.py enforces it.
DATA_UPLOAD_MAX_MEMORY_SIZE = max(128 * 1024 * 1024, 4 * WAYPOST_MAX_MESSAGE_BYTES)

USE_I18N = False
TIME_ZONE = "UTC"

STATIC_URL = "/static/"
STATICFILES_DIRS = [BASE_DIR / "static"]
WHITENOISE_USE_FINDERS = True  # so that there is no collectstatic step
# WhiteNoise hands Django plain files, which it reads whole. They are all small.
warnings.filterwarnings("ignore", "StreamingHttpResponse must consume synchronous iterators")

REST_FRAMEWORK = {
    "DEFAULT_AUTHENTICATION_CLASSES": [
        "registry.api.authentication.Basic",
        "registry.api.authentication.Bearer",
        "registry.api.authentication.Session",
        "registry.api.authentication.Certificate",
    ],
    "DEFAULT_PERMISSION_CLASSES": ["rest_framework.permissions.IsAuthenticated"],
    "DEFAULT_RENDERER_CLASSES": ["rest_framework.renderers.JSONRenderer"],
    "DEFAULT_PARSER_CLASSES": ["rest_framework.parsers.JSONParser"],
    "DEFAULT_SCHEMA_CLASS": "registry.api.schema.AutoSchema",
    "EXCEPTION_HANDLER": "registry.api.errors.handle",
    "URL_FORMAT_OVERRIDE": None,
}
SPECTACULAR_SETTINGS = {
    "TITLE": "Waypost",
    "VERSION": "1",
    "OAS_VERSION": "3.1.0",
    "DESCRIPTION": 'Every error is a JSON object: `{"code": "NameNotFound", "message": "..."}`.',
    "SCHEMA_PATH_PREFIX": "/api/v1",
    "COMPONENT_SPLIT_REQUEST": True,
    # Several fields are called `kind`, so their sets of choices need names of their own.
    "ENUM_NAME_OVERRIDES": {
        "RoleEnum": ["viewer", "application", "developer", "operator"],
        "AlertKindEnum": [
            "depth",
            "age",
            "stuck",
            "dead_letters",
            "set_aside",
            "quota",
            "storage",
            "bridge",
        ],
        "AddressKindEnum": ["name", "queue", "topic", "subscription", "consumed"],
        "DestinationKindEnum": ["name", "queue", "topic", "temp-queue", "temp-topic"],
    },
    "POSTPROCESSING_HOOKS": [
        "drf_spectacular.hooks.postprocess_schema_enums",
        "registry.api.schema.declare_errors",
    ],
    "SERVE_INCLUDE_SCHEMA": False,
    "SERVE_PERMISSIONS": ["rest_framework.permissions.IsAuthenticated"],
    "SWAGGER_UI_DIST": "SIDECAR",
    "SWAGGER_UI_FAVICON_HREF": "SIDECAR",
}

CELERY_BROKER_URL, CELERY_BROKER_TRANSPORT_OPTIONS, CELERY_BROKER_USE_SSL = (
    redis_urls.celery_broker(WAYPOST_REDIS_URL)
)
CELERY_BROKER_TRANSPORT = "config.celery_cluster:Transport" if _redis.is_cluster else None
CELERY_ACCEPT_CONTENT = ["json"]
CELERY_BROKER_CONNECTION_MAX_RETRIES = None
CELERY_TASK_IGNORE_RESULT = True
CELERY_WORKER_ENABLE_REMOTE_CONTROL = False
CELERY_WORKER_PREFETCH_MULTIPLIER = 1
# Each schedule is a number of seconds. One node runs each turn: see config/worker.py.
CELERY_BEAT_SCHEDULE = {
    "resume-jobs": {"task": "messaging.tasks.resume_jobs", "schedule": 5},
    "sample": {"task": "messaging.tasks.sample", "schedule": 10},
    "messaging-tidy": {"task": "messaging.tasks.tidy", "schedule": 600},
    "registry-tidy": {"task": "registry.tasks.tidy", "schedule": 3600},
}

LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"json": {"()": "config.logs.JsonFormatter"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "json"}},
    "root": {"handlers": ["stderr"], "level": _env.log_level},
    "loggers": {
        # At lower levels these log task arguments, URLs, frames or SQL.
        name: {"level": "WARNING", "handlers": []}
        for name in (
            "authlib",
            "celery",
            "daphne",
            "django",
            "httpcore",
            "httpx",
            "kombu",
            "psycopg",
            "websockets",
        )
    }
    | {"django.request": {"level": "ERROR"}}
    # Its warnings can quote a notifier's address.
    | {"apprise": {"propagate": False}, "urllib3": {"propagate": False}},
}
