"""Forms for writing a message, editing one, and importing many."""

import difflib
import functools
import io
import json
import re
from typing import Any

import msgspec
from django import forms

from messaging.model.stored import Stored
from messaging.operations import backlogs, documents
from messaging.operations.backlogs import Backlog
from messaging.operations.callers import Caller
from messaging.operations.exchange import files, sending
from registry.definitions import Principal
from registry.forms.base import ServiceForm
from waypost.envelope import BROKER_PREFIX, JSON, BodyType, Envelope
from waypost.errors import MessageFormat

EDITABLE_BYTES = 256 * 1024
HEADERS = ("priority", "persistent", "ttl", "delay", "correlation_id", "reply_to", "type")

_BYTE = re.compile(r"\(byte (\d+)\)")
_LINE_END = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def _area(rows: int, **options: Any) -> forms.CharField:
    widget = forms.Textarea(attrs={"rows": rows, "spellcheck": "false"})
    return forms.CharField(required=False, strip=False, widget=widget, **options)


def _lf(text: str) -> str:
    """A browser sends every line end as CRLF, whatever it was."""
    return _LINE_END.sub("\n", text)


def _json(text: str, what: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except RecursionError:
        raise MessageFormat(f"{what}: this is nested too deeply.") from None
    except msgspec.DecodeError as error:
        position = _BYTE.search(str(error))
        before = text.encode()[: int(position[1])].decode(errors="ignore") if position else text
        rest = text[len(before) :].partition("\n")[0][:20]
        where = f"at “{rest}” on line {before.count(chr(10)) + 1}" if rest else "where it ends"
        hint = ' Text goes in double quotes: "text".' if "'" in text or rest[:1].isalpha() else ""
        raise MessageFormat(f"{what} must be JSON, and this goes wrong {where}.{hint}") from None


def _spelt(fields: dict[str, Any] | list[Any]) -> str:
    """JSON with one entry to a line, and a typed value not spread over three."""
    dump = functools.partial(json.dumps, ensure_ascii=False)
    if isinstance(fields, list):
        return "[" + ",".join(f"\n  {dump(value)}" for value in fields) + "\n]"
    return "{" + ",".join(f"\n  {dump(k)}: {dump(v)}" for k, v in fields.items()) + "\n}"


def _body_fields(body_type: str, text: str) -> dict[str, Any]:
    """The fields of a message whose body was typed as `text`."""
    if body_type in ("map", "stream"):
        return {"body": _json(text, f"The {body_type} body")}
    if body_type == "bytes":
        try:
            return {"body_base64": bytes.fromhex(text)}
        except ValueError:
            raise MessageFormat("Give each byte as two hex digits, such as 48 69 21.") from None
    if body_type == "object":
        _json(text, "The object body")
        return {"body_base64": text.encode(), "content_type": JSON}
    if body_type == "none" and text:
        raise MessageFormat("A message of this type has no body. Clear it, or choose another type.")
    return {"body": text if body_type == "text" else None}


class _MessageForm(ServiceForm, forms.Form):
    body = _area(10)
    properties = _area(
        3, help_text='JSON, such as {"region": "eu", "count": 3, "small": {"short": 7}}.'
    )
    priority = forms.IntegerField(min_value=0, max_value=9, initial=4, required=False)
    persistent = forms.BooleanField(required=False, initial=True)
    correlation_id = forms.CharField(required=False, strip=False)
    reply_to = forms.CharField(required=False, help_text="Such as queue://replies.")
    type = forms.CharField(required=False, strip=False, help_text="The JMSType header.")

    def __init__(self, *args: Any, caller: Caller, backlog: Backlog, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.caller, self.backlog = caller, backlog

    def clean_properties(self) -> Any:
        try:
            given = _json(self.cleaned_data["properties"].strip() or "{}", "The properties")
        except MessageFormat as error:
            raise forms.ValidationError(str(error)) from None
        if not isinstance(given, dict):
            raise forms.ValidationError('Give names and values between braces: {"region": "eu"}.')
        return given


class SendForm(_MessageForm):
    body_type = forms.ChoiceField(
        choices=[
            ("text", "Text"),
            ("object", "Object, as JSON"),
            ("map", "Map, as a flat JSON object"),
            ("stream", "Stream, as a flat JSON array"),
            ("bytes", "Bytes, in hex"),
            ("none", "No body"),
        ]
    )
    ttl = forms.FloatField(label="Time to live (s)", min_value=0, required=False)
    delay = forms.FloatField(label="Delay (s)", min_value=0, required=False)
    field_order = ["body_type"]

    def perform(self, by: Principal, /, **data: Any) -> Envelope:
        fields = {name: value for name, value in data.items() if value not in ("", None)}
        fields.pop("body", None)
        fields |= _body_fields(data["body_type"], _lf(data["body"]))
        envelope = documents.compose(documents.convert(fields), self.backlog.destination)
        sending.send(self.caller, [envelope], protocol="console")
        return envelope


def _editable_body(envelope: Envelope) -> str | None:
    """A body as text to edit, or None if it has no form that a browser gives back intact."""
    data, kind = envelope.body or b"", envelope.body_type
    if kind is BodyType.NONE or len(data) > EDITABLE_BYTES:
        return None
    if kind is BodyType.BYTES:
        return "\n".join(data[at : at + 16].hex(" ") for at in range(0, len(data), 16))
    if kind in (BodyType.MAP, BodyType.STREAM):
        fields = documents.readable_body(kind, envelope.body, None)
        return None if fields is None else _spelt(fields)
    text = data.decode(errors="replace")
    is_text = kind is BodyType.TEXT or envelope.content_type == JSON
    return text if is_text and text.encode() == data and "\0" not in text else None


def _with_line_ends_of(original: str, edited: str) -> str:
    """`edited`, in which each line that was left alone ends as it did."""
    before, after = _LINE.findall(original), _LINE.findall(_lf(edited))
    usual = (_LINE_END.findall(original) or ["\n"])[0]
    lines = [line.replace("\n", usual) for line in after]
    if len(set(_LINE_END.findall(original))) > 1:
        matcher = difflib.SequenceMatcher(None, [*map(_lf, before)], after)
        for old, new, count in matcher.get_matching_blocks():
            lines[new : new + count] = before[old : old + count]
    return "".join(lines)


class ResendForm(_MessageForm):
    """Only the fields that differ from what was shown are changed."""

    to = forms.CharField(label="Send to", required=False)
    keep = forms.BooleanField(label="Keep the original too", required=False)

    def __init__(self, *args: Any, stored: Stored, home: Backlog | None, **kwargs: Any) -> None:
        headers = documents.dump_headers(stored.envelope)
        own = {k: v for k, v in headers["properties"].items() if not k.startswith(BROKER_PREFIX)}
        self.stored = stored
        self.shown: dict[str, Any] = headers | {"body": _editable_body(stored.envelope)}
        initial = self.shown | {"properties": _spelt(own)}
        super().__init__(*args, initial=initial, **kwargs)
        self.fields["to"].help_text = "A bound name, or such as queue://orders." + (
            f" Empty means the {home.kind} {home.name}." if home else ""
        )
        self.fields["to"].required = home is None
        if self.shown["body"] is None:
            del self.fields["body"]
        if self.backlog.is_consumed:
            del self.fields["keep"]

    def perform(self, by: Principal, /, **data: Any) -> Envelope:
        to, keep, typed = data.pop("to"), data.pop("keep", True), data.pop("body", None)
        changes = {"properties": data.pop("properties")}
        for name, value in data.items():
            # A one-line input drops the line ends in its value.
            shown = "" if self.shown[name] is None else self.shown[name]
            if value != (_LINE_END.sub("", shown) if isinstance(shown, str) else shown):
                changes[name] = None if value == "" else value
        if typed is not None and _lf(typed) != _lf(self.shown["body"]):
            text = _with_line_ends_of(self.shown["body"], typed)
            changes |= _body_fields(self.shown["body_type"], text)
        edited = documents.edit(self.stored.envelope, changes)
        target = backlogs.parse(self.caller, to) if to else None
        sending.resend(self.caller, self.backlog, self.stored, edited, target, keep=keep)
        return edited


class ImportForm(ServiceForm, forms.Form):
    file = forms.FileField(help_text="JSON Lines, as an export writes it: one message to a line.")

    def __init__(self, *args: Any, caller: Caller, backlog: Backlog, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.caller, self.backlog = caller, backlog

    def perform(self, by: Principal, /, **data: Any) -> Any:
        return files.start_import(self.caller, self.backlog, io.BytesIO(data["file"].read()))
