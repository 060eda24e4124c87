"""A node's use of PostgreSQL. Django loads `base` as a database backend."""
