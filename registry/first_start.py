"""What a new registry starts with. It is made once: whatever an operator deletes stays deleted."""

from django.contrib.auth.models import Group, User

from registry import changes, naming
from registry.models import ConnectionFactory, Grant, Registry
from registry.rights import ROLES, SYSTEM, USUAL_FACTORIES


def furnish(admin_password: str) -> bool:
    """Make the roles, the factories and `admin`. Says whether the password was used."""
    with changes.editing(SYSTEM):
        if Registry.get().furnished:
            return False
        Registry.objects.update(furnished=True)
        for role, rights in ROLES.items():
            group, _ = Group.objects.get_or_create(name=role)
            Grant.objects.create(group=group, rights=[right.value for right in rights])
        for name, domain in USUAL_FACTORIES.items():
            factory, _ = ConnectionFactory.objects.get_or_create(
                name=name, defaults={"domain": domain}
            )
            naming.bind_if_free(name, factory, SYSTEM)
        if User.objects.filter(username="admin").exists():
            return False
        User.objects.create_superuser("admin", password=admin_password)
        return True
