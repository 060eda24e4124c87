"""Logs as one JSON object a line. Fields given as `extra=` become keys."""

import json
import logging
import re
from datetime import UTC, datetime

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}
# Django attaches the request, and Celery a task's arguments.
_PRIVATE = {"request", "data", "body", "password", "token"}
_SECRET = re.compile(
    r"(?<=://)[^/@\s\"]*:[^/\s\"]*(?=@)|(?<=[?&]password=)[^&\s\"\\]+|\bwp_[\w-]{43}"
)


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        extras = vars(record).keys() - _STANDARD - _PRIVATE
        entry.update({key: getattr(record, key) for key in sorted(extras)})
        if record.exc_info:
            entry["traceback"] = self.formatException(record.exc_info)
        return _SECRET.sub("***", json.dumps(entry, default=str))
