"""The administered objects. Every save is validated, audited and announced, whoever makes it."""

from registry.models.access import Grant, Token
from registry.models.bindings import Binding, BindingChange, Lookup
from registry.models.destinations import Destination, FormerName, Queue, Topic
from registry.models.factories import ConnectionFactory
from registry.models.records import AuditEntry, CatalogChange, Placing, Registry

__all__ = [
    "AuditEntry",
    "Binding",
    "BindingChange",
    "CatalogChange",
    "ConnectionFactory",
    "Destination",
    "FormerName",
    "Grant",
    "Lookup",
    "Placing",
    "Queue",
    "Registry",
    "Token",
    "Topic",
]
