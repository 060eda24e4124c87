"""The one mapping from errors to HTTP: `{"code": ..., "message": ...}` and a status."""

import json
from typing import Any

from django.core.exceptions import NON_FIELD_ERRORS, RequestDataTooBig, ValidationError
from django.db import DataError, OperationalError
from rest_framework import exceptions, views
from rest_framework.response import Response

from registry.throttle import TooManyFailures
from waypost import errors

STATUS: dict[type, int] = {
    errors.WaypostError: 400,
    errors.JMSSecurity: 403,
    errors.NameNotFound: 404,
    errors.InvalidDestination: 404,
    errors.RequestTimeout: 408,
    errors.NameAlreadyBound: 409,
    errors.NotContext: 409,
    errors.ContextNotEmpty: 409,
    errors.LinkLoop: 409,
    errors.IllegalState: 409,
    errors.InvalidClientID: 409,
    errors.TransactionRolledBack: 409,
    errors.MessageTooLarge: 413,
    TooManyFailures: 429,
    errors.RequestFailed: 502,
    errors.ConnectionLost: 503,
    errors.ResourceAllocation: 507,
}
_CODE_OF_STATUS: dict[int, type[errors.WaypostError]] = {
    401: errors.JMSSecurity,
    403: errors.JMSSecurity,
    404: errors.NameNotFound,
    405: errors.UnsupportedOperation,
}


def status_of(error: errors.WaypostError) -> int:
    return next(STATUS[cls] for cls in type(error).__mro__ if cls in STATUS)


def describe(error: ValidationError | exceptions.ValidationError) -> str:
    """One line that names each bad field."""
    return " ".join(_sentences(_details(error)))


def handle(error: Exception, context: dict[str, Any]) -> Response | None:
    """Django REST framework's exception handler."""
    response = _respond(error, context)
    if response is not None:
        # An error may quote the request, and JSON can spell half a character, which UTF-8 cannot.
        text = json.dumps(response.data, ensure_ascii=False)
        response.data = json.loads(text.encode(errors="replace"))
    return response


def _respond(error: Exception, context: dict[str, Any]) -> Response | None:
    if isinstance(error, OperationalError):
        error = errors.ConnectionLost("The registry's database does not answer.")
    elif isinstance(error, RequestDataTooBig):
        error = errors.MessageTooLarge("The request is larger than the server accepts.")
    elif isinstance(error, DataError):
        error = errors.IllegalArgument(f"The database cannot hold this value: {error}")
    elif isinstance(error, RecursionError):
        error = errors.IllegalArgument("The request is nested too deeply.")
    elif isinstance(error, ValidationError) and _is_taken(error):
        error = errors.NameAlreadyBound(" ".join(error.messages))
    if isinstance(error, errors.WaypostError):
        headers = {"Retry-After": str(error.wait_s)} if isinstance(error, TooManyFailures) else {}
        status = status_of(error)
        code = errors.ConnectionLost.code if status == 503 else error.code
        return Response({"code": code, "message": str(error)}, status, headers=headers)
    if isinstance(error, ValidationError | exceptions.ValidationError):
        code = errors.IllegalArgument.code
        return Response({"code": code, "message": describe(error), "fields": _details(error)}, 400)
    response = views.exception_handler(error, context)
    if response is not None:
        code = _CODE_OF_STATUS.get(response.status_code, errors.IllegalArgument).code
        response.data = {"code": code, "message": " ".join(_sentences(response.data))}
    return response


def _is_taken(error: ValidationError) -> bool:
    problems = (each for field in error.update_error_dict({}).values() for each in field)
    return all(problem.code == "unique" for problem in problems)


def _details(error: ValidationError | exceptions.ValidationError) -> Any:
    if isinstance(error, exceptions.ValidationError):
        return error.detail
    return (
        error.message_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.messages}
    )


def _sentences(details: Any) -> list[str]:
    if isinstance(details, list):
        return [sentence for item in details for sentence in _sentences(item)]
    if not isinstance(details, dict):
        return [str(details)]
    general = (NON_FIELD_ERRORS, "non_field_errors", "detail")
    return [
        sentence if field in general else f"{field}: {sentence}"
        for field, problems in details.items()
        for sentence in _sentences(problems)
    ]
