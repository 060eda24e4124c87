"""ActiveMQ Classic's `activemq.xml`. What has no meaning here is listed, and stops nothing."""

from collections.abc import Mapping, Sequence
from pathlib import PureWindowsPath

from registry.catalog import Catalog
from registry.transfer import properties_file
from registry.transfer.activemq import destinations, elements, policies, security
from registry.transfer.document import Document, Line, mistake
from waypost.errors import IllegalArgument


def read(
    files: Sequence[tuple[str, bytes]], variables: Mapping[str, str] | None, known: Catalog
) -> Document:
    """Files that end in .properties hold its JAAS users and groups, and its placeholders."""
    main = [content for name, content in files if not name.lower().endswith(".properties")]
    if len(main) != 1:
        raise IllegalArgument("Give one activemq.xml, with any .properties files that it uses.")
    jaas: dict[str, properties_file.Properties] = {"users": {}, "groups": {}}
    values: dict[str, str] = {}
    for name, content in files:
        own = PureWindowsPath(name).name  # which takes either slash
        if own.lower().endswith(".properties"):
            read = {key: (line, text) for line, key, text in properties_file.entries(content, own)}
            if role := next((role for role in jaas if role in own.lower()), None):
                jaas[role] |= read
            else:
                values |= {key: text for key, (_, text) in read.items()}

    root = elements.parse(main[0], values | dict(variables or {}))
    brokers = [*root.peek("broker"), *root.peek("beans", "broker")]
    if not brokers:
        raise mistake(Line(1), "The file has no <broker>, so it is not ActiveMQ Classic's.")
    root.all("beans")
    broker, *others = brokers
    broker.is_read = True
    for other in others:
        other.problem = "only the first broker is read."

    document = Document(lossless=False)
    destinations.read(document, broker, known)
    policies.read(document, broker)
    remarks = security.read(document, broker, known, jaas["users"], jaas["groups"])
    document.notes += [*root.notes(), *remarks]
    return document
