"""Work that is kept until a commit: local transactions and XA branches."""
