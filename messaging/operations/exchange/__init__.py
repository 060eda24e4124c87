"""Getting messages in and out without a connection: by request, or as files."""
