"""The spool's files and records. The package `spooling` moves messages in and out."""
