"""Runs the engine in a Django process, and gives it SQL, logins and sockets."""
