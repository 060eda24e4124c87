"""The administered objects. Every save is validated, audited and announced, whoever makes it."""

from registry.models.access import Grant, Token
from registry.models.bindings import Binding, BindingChange, Lookup
from registry.models.bridges import Bridge
from registry.models.destinations import Destination, FormerName, Queue, Topic
from registry.models.factories import ConnectionFactory
from registry.models.identities import Identity, ProviderGroup, SignOn
from registry.models.notifiers import Notifier
from registry.models.policies import DeclaredSubscription, Policy
from registry.models.records import AuditEntry, CatalogChange, Placing, Registry
from registry.models.schedules import Schedule
from registry.models.teams import Membership, Team

__all__ = [
    "AuditEntry",
    "Binding",
    "BindingChange",
    "Bridge",
    "CatalogChange",
    "ConnectionFactory",
    "DeclaredSubscription",
    "Destination",
    "FormerName",
    "Grant",
    "Identity",
    "Lookup",
    "Membership",
    "Notifier",
    "Placing",
    "Policy",
    "ProviderGroup",
    "Queue",
    "Registry",
    "Schedule",
    "SignOn",
    "Team",
    "Token",
    "Topic",
]
