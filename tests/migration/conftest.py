from tests.protocols.conftest import java_libraries, jvm
from tests.registry.conftest import admin, holder, registry
from tests.sharing.conftest import console, session, session_of

__all__ = [
    "admin",
    "console",
    "holder",
    "java_libraries",
    "jvm",
    "registry",
    "session",
    "session_of",
]
