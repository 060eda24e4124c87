"""What the OpenAPI schema says of every route, so that no view has to repeat it."""

from typing import Any

from drf_spectacular import openapi
from drf_spectacular.utils import Direction
from rest_framework import serializers

from registry.api.serializers import Strict

ERROR: dict[str, Any] = {
    "type": "object",
    "properties": {
        "code": {"type": "string", "description": "The name of the Python client's exception."},
        "message": {"type": "string"},
        "fields": {"type": "object", "description": "What is wrong with each bad field."},
    },
    "required": ["code", "message"],
}

# Views leave the status to `errors.handle`, so any route may answer with any of these.
_ERRORS = {
    "400": ("BadRequest", "A name, option, selector or body is not valid."),
    "401": ("NoLogin", "There is no valid login."),
    "403": ("Forbidden", "The caller lacks a right."),
    "404": ("NotFound", "There is no such name or object."),
    "408": ("Timeout", "No reply came in time."),
    "409": ("Conflict", "The present state does not allow it."),
    "413": ("TooLarge", "The request or message is over the limit."),
    "415": ("NotJson", "The body's Content-Type is not `application/json`."),
    "429": ("TooManyFailures", "Too many logins have failed."),
    "502": ("RequestFailed", "A worker reports that the request has failed for good."),
    "503": ("Unavailable", "The database or Redis does not answer."),
    "507": ("Full", "A destination or the broker is full, or a limit was passed."),
}
_ERROR_HEADERS = {
    "401": {"WWW-Authenticate": {"required": True, "schema": {"type": "string"}}},
    "429": {"Retry-After": {"description": "In seconds.", "schema": {"type": "integer"}}},
}


class AutoSchema(openapi.AutoSchema):
    """Declares what `Strict` refuses, and which fields an answer always has."""

    def _map_basic_serializer(self, serializer: Any, direction: Direction) -> Any:
        schema = super()._map_basic_serializer(serializer, direction)  # type: ignore[no-untyped-call]
        if not isinstance(serializer, Strict):
            return schema
        if not type(serializer).__doc__:  # or it would be described by its base class
            schema.pop("description", None)
        if direction == "request":
            schema["additionalProperties"] = False
        elif not getattr(serializer, "is_sparse", False):
            schema["required"] = sorted(
                name for name, field in serializer.fields.items() if not field.write_only
            )
        return schema

    def _map_serializer_field(
        self, field: Any, direction: Direction, bypass_extensions: bool = False
    ) -> Any:
        schema = super()._map_serializer_field(field, direction, bypass_extensions)  # type: ignore[no-untyped-call]
        if isinstance(field, serializers.CharField) and schema and field.default == "":
            # It stands for "left out", and some fields refuse it when a client sends it.
            schema.pop("default", None)
        return schema

    def _get_request_for_media_type(self, serializer: Any, direction: Direction = "request") -> Any:
        schema, required = super()._get_request_for_media_type(serializer, direction)  # type: ignore[no-untyped-call]
        # A body that is given by a schema of an object is decoded whole, so it cannot be empty.
        return schema, required or (isinstance(serializer, dict) and "properties" in serializer)

    def _get_parameters(self) -> Any:
        declared = []
        for parameter in super()._get_parameters():
            schema = parameter["schema"]
            if parameter["in"] == "path":  # no route matches an empty or a negative one
                schema |= {"minimum": 0} if schema["type"] == "integer" else {"minLength": 1}
            elif schema.get("type") == "object":  # it is given as JSON text
                parameter["content"] = {"application/json": {"schema": parameter.pop("schema")}}
            elif schema.get("type") == "array":  # only a JSON body can give a list
                continue
            declared.append(parameter)
        return declared


def declare_errors(result: dict[str, Any], **_: Any) -> dict[str, Any]:
    """A post-processing hook that adds the errors to each operation. A view's own are kept."""
    components = result["components"]
    components["schemas"]["Error"] = ERROR
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/Error"}}}
    components["responses"] = {
        name: {"description": description, "content": content}
        | ({"headers": _ERROR_HEADERS[status]} if status in _ERROR_HEADERS else {})
        for status, (name, description) in _ERRORS.items()
    }
    for methods in result["paths"].values():
        for method, operation in methods.items():
            shared = {
                status: {"$ref": f"#/components/responses/{name}"}
                for status, (name, _description) in _ERRORS.items()
                if status != "415" or method not in ("get", "delete")
            }
            operation["responses"] = dict(sorted((shared | operation["responses"]).items()))
    return result
