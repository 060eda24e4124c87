"""Backlogs on disk. With TINY_SPOOL=1 the other suites run through the spool too."""
